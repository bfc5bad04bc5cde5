package ui

import "testing"

func TestStatusTakesTheLongestWordingThatFits(t *testing.T) {
	wordings := []string{"waiting for größe", "größe\x1b"}
	for room, want := range map[int]string{24: "rlock: waiting for größe", 23: `rlock: größe\x1b`, 10: "rlock: grö"} {
		if got := fit(wordings, room); got != want {
			t.Errorf("in %d columns: got %q, want %q", room, got, want)
		}
	}
}
