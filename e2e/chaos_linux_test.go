package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the chaos run's jobs and faults, though not how they interleave")
	duration = flag.Duration("duration", 6*time.Second, "how long the chaos run starts new jobs")
)

const (
	chaosLease = 2 * time.Second
	poolSize   = 3
	// callers is how many compete for each lock.
	callers = 5
	// One call in faultOdds meets a fault of its own.
	faultOdds = 8
)

// TestChaos runs alone, since its processes would starve the leases of other tests.
func TestChaos(t *testing.T) {
	var (
		mu    sync.Mutex
		total = findings{}
		all   sync.WaitGroup
	)
	for i, topology := range topologies {
		all.Go(func() {
			t.Run(topology.name, func(t *testing.T) {
				found := newArena(t, topology.start).play(*seed, uint64(i), *duration)
				mu.Lock()
				defer mu.Unlock()
				for what, n := range found {
					total[what] += n
				}
			})
		})
	}
	all.Wait()
	t.Logf("seed %d, %v\n%s", *seed, *duration, total)
	if total[grants] == 0 || total[faults] == 0 {
		t.Error("nothing was put to the test")
	}
}

// A kind says how one lock is asked for, and is also its name.
type kind string

const (
	exclusive kind = "exclusive"
	pool      kind = "pool"
	shared    kind = "shared" // by readers, and by one caller who writes
)

var kinds = []kind{exclusive, pool, shared}

// key puts all locks on one shard of a Cluster.
func (k kind) key() string { return "{chaos}" + string(k) }

// play has the callers compete, and judges what their jobs wrote.
func (a *arena) play(seed, stream uint64, d time.Duration) findings {
	a.end = time.Now().Add(d)
	seeds := rand.New(rand.NewPCG(seed, stream))
	var all sync.WaitGroup
	for _, k := range kinds {
		for i := range callers {
			c := a.newCaller(seeds, k)
			c.reader = k == shared && i > 0
			all.Go(c.compete)
		}
	}
	a.newCaller(seeds, exclusive).disrupt()
	all.Wait()

	found := findings{}
	judge(a.journal.close(), func(what finding, culprits ...*call) {
		if found[what]++; len(culprits) > 0 && found[what] <= 3 {
			a.Errorf("%s:\n%s", what, describe(culprits))
		}
	})
	return found
}

// A caller runs one job after another.
type caller struct {
	*arena
	route
	*rand.Rand
	kind   kind
	reader bool
}

func (a *arena) newCaller(seeds *rand.Rand, k kind) *caller {
	return &caller{arena: a, route: a.newRoute(), Rand: rand.New(rand.NewPCG(seeds.Uint64(), 0)), kind: k}
}

func (c *caller) compete() {
	for time.Now().Before(c.end) {
		f := fault{}
		if c.IntN(faultOdds) == 0 {
			f = pick(c, c.faults)
		}
		switch {
		case !f.cutsOff:
			c.run(f, chaosLease)
		case c.restarting.TryRLock():
			c.run(f, chaosLease)
			c.restarting.RUnlock()
		}
	}
}

// disrupt brings on the faults of the servers, each while a job of its own is running.
func (c *caller) disrupt() {
	for len(c.outages) > 0 && time.Now().Before(c.end) {
		f := pick(c, c.outages)
		c.kind = pick(c, kinds)
		if f.restarts {
			c.restarting.Lock()
		}
		c.run(f, pick(c, []time.Duration{chaosLease, 5 * chaosLease}))
		if f.restarts {
			c.restarting.Unlock()
		}
		time.Sleep(min(2*chaosLease+c.upTo(2*chaosLease), time.Until(c.end)))
	}
}

// chaosJob claims success on any signal, and leaves its worker behind.
const chaosJob = `trap 'exit 0' TERM HUP INT QUIT
echo %[1]d start $RLOCK_FENCE ${RLOCK_SLOT:-0} $PPID $RLOCK_TOKEN
worker %[1]d & wait`

func (c *caller) run(f fault, lease time.Duration) {
	flags := []string{"--ttl", lease.String(), "--grace=200ms", "--wait=1m"}
	if c.kind == pool {
		flags = append(flags, fmt.Sprint("--limit=", poolSize))
	} else if c.reader {
		flags = append(flags, "--shared")
	}
	call := c.journal.add(c.kind, c.reader)
	t := trial{c, call}
	if c.link != nil {
		c.link.Record()
		defer t.mendLink()
	}
	if f.before != nil {
		f.before(t)
	}
	call.process = c.via(c.url).run(c.kind.key(), fmt.Sprintf(chaosJob, call.id), flags...)
	if c.kind == shared && !c.reader && f.name == "" {
		t.watchQueue()
	}
	if (f.early || call.awaitStart()) && f.strike != nil && f.strike(t) {
		call.fault = f
	}
	if f.fatal {
		// If the job is not stopped, it works on into the next holder's turn.
		time.AfterFunc(2*lease, call.finish)
	} else {
		time.Sleep(c.upTo(10 * time.Millisecond))
		call.finish()
	}
	call.code = call.wait()
	call.message = call.said()
	check(os.Remove(call.stderr))
	if call.hasStarted() {
		_ = call.guardian.Release()
	}
}

func (t trial) mendLink() {
	t.link.Heal()
	if t.trap != nil {
		t.trap.Release()
	}
}

// watchQueue notes when a writer is first seen waiting. An outage may cost a waiter its place.
func (t trial) watchQueue() {
	for len(t.outages) == 0 && !t.hasStarted() && !t.hasExited() {
		time.Sleep(5 * time.Millisecond)
		if info, err := t.locks.Inspect(t.Context(), t.caller.kind.key()); err == nil && queued(info, t.process) {
			t.queued = time.Now()
			return
		}
	}
}

func (c *caller) upTo(d time.Duration) time.Duration { return time.Duration(c.Int64N(int64(d))) }

func pick[T any](c *caller, from []T) T { return from[c.IntN(len(from))] }

type findings map[finding]int

func (f findings) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	details := slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(what finding) bool { return slices.Contains(headlines, what) })
	for _, what := range slices.Concat(headlines, details) {
		fmt.Fprintf(table, "%s\t%6d\n", what, f[what])
	}
	table.Flush()
	return text.String()
}
