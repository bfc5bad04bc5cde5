package ui

import (
	"strings"
	"testing"
)

func TestLabelsAreExactAndValid(t *testing.T) {
	var out strings.Builder
	g := NewGauge("g", "Help.")
	g.Add(1.5, "name", "\"a\\\u200cb")
	g.Add(2, "name", "\xff", "kind", "lost")
	if err := (&Console{Stdout: &out}).PrintGauges(g, NewGauge("empty", "")); err != nil {
		t.Fatal(err)
	}
	want := "# HELP g Help.\n# TYPE g gauge\n" + `g{name="\"a\\` + "\u200c" + `b"} 1.5` + "\n" + `g{name="\"\\xff\"",kind="lost"} 2` + "\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out.String(), want)
	}
}
