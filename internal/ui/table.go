package ui

import (
	"os"
	"strings"
	"text/tabwriter"
)

// A Color is an escape sequence. All are equally long, so that columns stay aligned.
type Color string

// The colors of a table.
const (
	Plain  Color = "\x1b[39m"
	Red    Color = "\x1b[31m"
	Green  Color = "\x1b[32m"
	Yellow Color = "\x1b[33m"
)

// A Row is one line of a table.
type Row struct {
	color Color
	cells []string
}

// NewRow returns a row. The color is for its second cell, which says how things stand.
func NewRow(color Color, cells ...string) Row { return Row{color, cells} }

// PrintTable writes rows of results in aligned columns.
func (c *Console) PrintTable(rows []Row) error {
	colored := IsScreen(c.Stdout) && os.Getenv("NO_COLOR") == ""
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = escape(cell)
		}
		if colored {
			r.cells[1] = string(r.color) + r.cells[1] + string(Plain)
		}
		_, _ = columns.Write([]byte(strings.Join(r.cells, "\t") + "\n")) // into memory
	}
	_ = columns.Flush()
	return c.write(text.String())
}
