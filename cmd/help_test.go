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
