package cmd

import (
	"os"
	"strings"
	"text/tabwriter"
)

// A color is an escape sequence. All are equally long, so that columns stay aligned.
type color string

const (
	plain  color = "\x1b[39m"
	red    color = "\x1b[31m"
	green  color = "\x1b[32m"
	yellow color = "\x1b[33m"
)

type row struct {
	color color // of the second cell, which says how things stand
	cells []string
}

func (c *console) printTable(rows []row) error {
	colored := isScreen(c.stdout) && os.Getenv("NO_COLOR") == ""
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = escape(cell)
		}
		if colored {
			r.cells[1] = string(r.color) + r.cells[1] + string(plain)
		}
		_, _ = columns.Write([]byte(strings.Join(r.cells, "\t") + "\n")) // into memory
	}
	_ = columns.Flush()
	return c.write(text.String())
}
