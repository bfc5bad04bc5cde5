package cmd

import (
	"strings"
	"testing"
)

func TestHelpFitsTwoScreens(t *testing.T) {
	root := NewRoot()
	for _, cmd := range append(root.Commands(), root) {
		var out strings.Builder
		cmd.SetOut(&out)
		if err := cmd.Help(); err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(out.String(), "\n")
		if len(lines) > 64 || cmd.Runnable() && cmd.Example == "" {
			t.Errorf("%s: %d lines, and the examples %q", cmd.Name(), len(lines), cmd.Example)
		}
		for _, line := range lines {
			if len(line) > 80 {
				t.Errorf("%s: too wide: %s", cmd.Name(), line)
			}
		}
	}
}

func TestEveryFlagOfRunIsInAGroup(t *testing.T) {
	var titles []string
	for _, g := range FlagGroups(newRun(newApp()).LocalFlags()) {
		titles = append(titles, g.Title)
	}
	if got, want := strings.Join(titles, ", "), "Waiting, The lock, Running once, The job"; got != want {
		t.Errorf("the groups are %s; want %s", got, want)
	}
}
