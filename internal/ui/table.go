package ui

import (
	"math"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// A Color is an escape sequence.
type Color string

// The colors of a table.
const (
	Plain  Color = "\x1b[39m"
	Red    Color = "\x1b[31m"
	Green  Color = "\x1b[32m"
	Yellow Color = "\x1b[33m"
)

const gap = "  "

// A Row is one line of a table, and the lines that go below it.
type Row struct {
	color Color
	cells []string
	notes []note
}

type note struct {
	text  string
	wraps bool
}

// NewRow returns a row. The color is for its second cell, which says how things stand.
func NewRow(color Color, cells ...string) Row { return Row{color: color, cells: cells} }

// Note adds a sentence below the row. It is wrapped to fit a terminal.
func (r *Row) Note(text string) { r.notes = append(r.notes, note{text, true}) }

// Command adds a command below the row. It stays on one line, so that it can be pasted.
func (r *Row) Command(text string) { r.notes = append(r.notes, note{"$ " + text, false}) }

// PrintTable writes rows of results in aligned columns. While they are too wide
// for the terminal, it leaves out the expendable columns in the order given.
func (c *Console) PrintTable(rows []Row, expendable ...int) error {
	room := math.MaxInt
	if file, ok := c.Stdout.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			room = columns
		}
	}
	return c.write(layOut(rows, expendable, room, IsScreen(c.Stdout) && os.Getenv("NO_COLOR") == ""))
}

func layOut(rows []Row, expendable []int, room int, colored bool) string {
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = escape(cell)
		}
	}
	widths := columnWidths(rows, expendable, room)
	var text strings.Builder
	for _, r := range rows {
		var line strings.Builder
		for i, cell := range r.cells {
			padding := widths[i] - displayWidth(cell)
			switch {
			case widths[i] == hidden:
				continue
			case padding < 0: // a long name has a line of its own
				cell, padding = cell+"\n", widths[i]
			case i == 1 && colored && r.color != Plain:
				cell = string(r.color) + cell + string(Plain)
			}
			line.WriteString(cell + strings.Repeat(" ", padding) + gap)
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
		for _, n := range r.notes {
			lines := []string{escape(n.text)}
			if n.wraps {
				lines = wrap(lines[0], room-len(gap))
			}
			text.WriteString(gap + strings.Join(lines, "\n"+gap) + "\n")
		}
	}
	return text.String()
}

// hidden is the width of a column that is left out.
const hidden = -1

// columnWidths does not let one long name, in the first column, crowd out the other columns.
func columnWidths(rows []Row, expendable []int, room int) []int {
	widths := make([]int, len(rows[0].cells))
	for _, r := range rows {
		for i, cell := range r.cells {
			if w := displayWidth(cell); i > 0 || len(expendable) == 0 || w <= room/3 {
				widths[i] = max(widths[i], w)
			}
		}
	}
	total := -len(gap)
	for _, w := range widths {
		total += w + len(gap)
	}
	for _, i := range expendable {
		if total > room {
			total, widths[i] = total-widths[i]-len(gap), hidden
		}
	}
	return widths
}

func wrap(text string, room int) (lines []string) {
	for word := range strings.SplitSeq(text, " ") {
		if last := len(lines) - 1; last >= 0 && displayWidth(lines[last])+displayWidth(word) < room {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// displayWidth counts a terminal's columns, of which an East Asian character takes two and an accent none.
func displayWidth(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		case r <= unicode.MaxASCII || !unicode.Is(unicode.Mn, r):
			columns++
		}
	}
	return columns
}
