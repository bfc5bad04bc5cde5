package cmd

import (
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// The scripts cannot stage these: survivors need a second user, and only the library waits behind an entry.
func TestInspectShowsSurvivorsAndThoseBehind(t *testing.T) {
	holder := lock.Holder{Request: lock.Request{Caller: lock.Caller{Host: "db-1"}, Behind: 3}, Survivors: []int{7, 9}}
	info := lock.Info{Name: "job", State: lock.StateHeld, Holders: []lock.Holder{holder}, Waiters: []lock.Request{{Behind: 4}}}
	text := strings.Join((&session{settings: &config.Config{}}).describeLock(info), "\n")
	for _, want := range []string{"behind it 3 more", "behind it 4 more", "to free   on db-1, run: sudo kill -KILL 7 9"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	if strings.Contains(text, "--force") {
		t.Errorf("force cannot free a lock that has survivors:\n%s", text)
	}
	if got := countWaiting(info); got != 8 {
		t.Errorf("%d are waiting; want 8", got)
	}
}
