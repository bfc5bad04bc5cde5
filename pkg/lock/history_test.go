package lock_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// story returns a lock's history in a few words.
func (c client) story(name string) string {
	c.t.Helper()
	events, err := c.History(c.t.Context(), name)
	ok(c.t, err)
	var words []string
	for _, event := range events {
		word := string(event.Kind)
		if event.ExitCode != nil {
			word += fmt.Sprint("=", *event.ExitCode)
		}
		if event.Count > 0 {
			word += fmt.Sprint("×", event.Count)
		}
		if event.By != nil && event.By.Reason != "" {
			word += "(" + event.By.Reason + ")"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestHistoryTellsEachEnding(t *testing.T) {
	c, _, name := setup(t)
	ok(t, c.Release(t.Context(), name, c.hold(name, detached).Token(), "done"))
	c.hold(name, detached)
	ok(t, c.Force(t.Context(), c.info(name), "stuck"))
	c.hold(name, lock.Options{Detached: true, TTL: 500 * time.Millisecond})
	redistest.Eventually(t, "the lock runs out", func() bool { return c.info(name).State == lock.StateFree })
	ok(t, c.Abandon(t.Context(), name, c.hold(name, exclusive).Token(), lock.Outcome{Stopped: true}))
	c.hold(name, exclusive)
	equal(t, "history", c.story(name), "released(done) forced(stuck) lost lost holding")
}

func TestSkipsDoNotPushOutRuns(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, daily)
	for range 150 {
		c.refused(name, daily, lock.ErrNotDue)
		c.refused(name, exclusive, lock.ErrBusy)
	}
	release(t, lease)
	equal(t, "history", c.story(name), "run=0 skipped×150 busy×150")
}

func TestHistoryKeepsAHundredEventsForAWeek(t *testing.T) {
	c, rdb, name := setup(t)
	for code := range 120 {
		ok(t, c.hold(name, exclusive).Finish(t.Context(), lock.Outcome{ExitCode: code}))
	}
	story := strings.Fields(c.story(name))
	equal(t, "history", fmt.Sprint(len(story), " ", story[0], " ", story[99]), "100 run=20 run=119")
	equal(t, "expiry", rdb.TTL(t.Context(), companion(name, "history")).Val().Round(day), 7*day)

	old := fmt.Sprintf("1 forced %d 0 \n", time.Now().Add(-8*day).UnixMilli())
	ok(t, rdb.LPush(t.Context(), companion(name+"2", "history"), old).Err())
	equal(t, "an old history", c.story(name+"2"), "")
}

func TestLibraryLeavesNoHistoryByDefault(t *testing.T) {
	c, _, name := setup(t)
	plain := dial(t, lock.Config{}, redistest.Shared(t).URL())
	lease := plain.hold(name, exclusive)
	plain.refused(name, exclusive, lock.ErrBusy)
	release(t, lease)
	equal(t, "history", c.story(name), "")
}
