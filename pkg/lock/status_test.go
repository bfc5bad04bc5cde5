package lock_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/doctor"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// fleet returns each lock's name and results.
func (c client) fleet(pattern string) string {
	c.t.Helper()
	statuses, err := c.Status(c.t.Context(), lock.ListOptions{Pattern: pattern})
	ok(c.t, err)
	var words []string
	for _, s := range statuses {
		words = append(words, s.Name+"="+string(s.Results))
	}
	return strings.Join(words, " ")
}

func (c client) statusOf(name string) lock.Status {
	c.t.Helper()
	statuses, err := c.Status(c.t.Context(), lock.ListOptions{Pattern: name})
	ok(c.t, err)
	equal(c.t, "locks found", len(statuses), 1)
	return statuses[0]
}

func (c client) runWith(name string, options lock.Options, exitCode int) {
	c.t.Helper()
	ok(c.t, c.hold(name, options).Finish(c.t.Context(), lock.Outcome{ExitCode: exitCode}))
}

func TestStatusTimelineAndForget(t *testing.T) {
	t.Parallel()
	for topology, start := range map[string]func(*testing.T) (writer, reader []string){
		"read-only user": func(t *testing.T) (writer, reader []string) {
			server := redistest.Start(t)
			var words []any
			for word := range strings.FieldsSeq(doctor.Scope{}.InspectorACL()) {
				words = append(words, word)
			}
			server.Do(words...)
			return []string{server.URL()}, []string{"redis://inspector:PASSWORD@" + server.Addr}
		},
		"cluster": func(t *testing.T) (writer, reader []string) {
			urls := []string{redistest.StartCluster(t, 0).URL()}
			return urls, urls
		},
		"quorum": func(t *testing.T) (writer, reader []string) {
			urls := []string{redistest.Start(t).URL(), redistest.Start(t).URL(), redistest.Start(t).URL()}
			return urls, urls
		},
	} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			writer, reader := start(t)
			c, r := dial(t, lock.Config{History: true}, writer...), dial(t, lock.Config{}, reader...)
			sees := func(pattern, want string) { // the slowest server of a quorum may lag
				t.Helper()
				redistest.Eventually(t, "status shows "+want, func() bool { return r.fleet(pattern) == want })
			}
			ok(t, c.Ping(t.Context()))
			c.runWith("b", exclusive, 0) // these names are on three shards
			c.runWith("a", exclusive, 3)
			held := c.hold("c", exclusive)
			sees("", "a=f b=s c=")
			sees("[ab]", "a=f b=s")

			events, err := r.Timeline(t.Context(), lock.ListOptions{})
			ok(t, err)
			equal(t, "events", len(events), 3)
			for i := 1; i < len(events); i++ {
				equal(t, "in order", events[i].Time.Before(events[i-1].Time), false)
			}

			_, err = c.Forget(t.Context(), "c")
			is(t, err, lock.ErrBusy)
			known, err := c.Forget(t.Context(), "a")
			ok(t, err)
			equal(t, "known", known, true)
			release(t, held)
			sees("", "b=s c=s")
		})
	}
}

func TestStatusShowsAHolderThatDied(t *testing.T) {
	c, _, name := setup(t)
	c.runWith(name, exclusive, 0)
	doomed := dial(t, lock.Config{History: true}, redistest.Shared(t).URL())
	doomed.hold(name, lock.Options{TTL: time.Second})
	ok(t, doomed.Close())
	redistest.Eventually(t, "the loss shows", func() bool { return c.fleet(name) == name+"=sl" })
	s := c.statusOf(name)
	equal(t, "why", s.LastRun.Why, "its holder died or was cut off")
	equal(t, "last success", s.LastSuccess.Succeeded(), true)
	c.runWith(name, exclusive, 0)
	equal(t, "results", c.fleet(name), name+"=sls")
}

func TestStatusDoesNotTakeAStartForADeath(t *testing.T) {
	c, _, name := setup(t)
	c.runWith(name, exclusive, 0)
	c.hold(name, exclusive)
	reader, proxy := proxied(t, lock.Config{})
	var read atomic.Bool
	proxy.Rewrite(func(command redistest.Command) redistest.Command {
		if command.Is("hgetall") && command[1] == companion(name, "state") && !read.Swap(true) {
			return redistest.Command{"hgetall", name + "-nothing"} // the state as it was just before the start
		}
		return command
	})
	equal(t, "results", reader.fleet(name), name+"=s")
}

func TestStatusKnowsAMissedTurn(t *testing.T) {
	c, _, name := setup(t)
	now := time.Now().Truncate(time.Second)
	turn := func(start time.Time) lock.Options {
		return lock.Options{Turn: lock.Turn{Start: start, End: start.Add(time.Hour), Overdue: start.Add(65 * time.Minute)}}
	}
	c.runWith(name, turn(now.Add(-3*time.Hour)), 0)
	equal(t, "missed, two hours on", c.statusOf(name).Missed(), true)
	c.runWith(name, exclusive, 0)
	equal(t, "missed, after a run with no turn", c.statusOf(name).Missed(), true)
	c.runWith(name, turn(now.Add(-61*time.Minute)), 0)
	equal(t, "missed, a minute on", c.statusOf(name).Missed(), false)
	c.hold(name, turn(now.Add(-time.Minute)))
	equal(t, "missed, while under way", c.statusOf(name).Missed(), false)
}

func TestStatusReadsAFormat1History(t *testing.T) {
	c, rdb, name := setup(t)
	at := time.Now().Add(-time.Hour).UnixMilli()
	for i, code := range []int{0, 3} {
		entry := fmt.Sprintf(`held %d %d %d %d 0 - 0 60000 0 h id%d {"host":"old"}`+"\n", at+60000, at, at, at*1000, i)
		ok(t, rdb.LPush(t.Context(), companion(name, "history"), fmt.Sprintf("1 start %d 0 %s", at, entry), fmt.Sprintf("1 end %d %d %s", at+5, code, entry)).Err())
	}
	equal(t, "results", c.fleet(name+"*"), name+"=sf")
	c.runWith(name, exclusive, 1)
	equal(t, "the last success, after a newer failure", c.statusOf(name).LastSuccess.Host, "old")
}

func TestSummaryOutlastsTheHistory(t *testing.T) {
	c, rdb, name := setup(t)
	c.runWith(name, exclusive, 0)
	for range 25 {
		c.runWith(name, exclusive, 1)
	}
	ok(t, rdb.Del(t.Context(), companion(name, "history")).Err())
	s := c.statusOf(name)
	equal(t, "results", string(s.Results), strings.Repeat("f", 20))
	equal(t, "last success", s.LastSuccess.Succeeded(), true)
}
