package ui

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Gauge is a metric in Prometheus's text format, with its samples.
type Gauge struct {
	name, help string
	samples    strings.Builder
}

// NewGauge returns a gauge that has no samples yet.
func NewGauge(name, help string) *Gauge { return &Gauge{name: name, help: help} }

// The format knows only these escapes. A label must match its lock's name, so nothing else is spelled out.
var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Add adds a sample. Its labels are pairs of a name and a value.
func (g *Gauge) Add(value float64, labels ...string) {
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		text := labels[i+1]
		if !utf8.ValidString(text) { // Prometheus would refuse the whole file
			text = strconv.Quote(text)
		}
		pairs = append(pairs, labels[i]+`="`+labelEscaper.Replace(text)+`"`)
	}
	g.samples.WriteString(g.name)
	if len(pairs) > 0 {
		g.samples.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	g.samples.WriteString(" " + strconv.FormatFloat(value, 'f', -1, 64) + "\n")
}

// PrintGauges writes the gauges that have samples.
func (c *Console) PrintGauges(gauges ...*Gauge) error {
	var text strings.Builder
	for _, g := range gauges {
		if g.samples.Len() > 0 {
			fmt.Fprintf(&text, "# HELP %[1]s %s\n# TYPE %[1]s gauge\n%[3]s", g.name, g.help, g.samples.String())
		}
	}
	return c.write(text.String())
}
