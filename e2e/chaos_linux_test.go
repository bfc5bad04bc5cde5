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
		end   = time.Now().Add(*duration)
	)
	for i, topology := range topologies {
		all.Go(func() {
			t.Run(topology.name, func(t *testing.T) {
				a := newArena(t, topology.start)
				found := a.play(*seed, uint64(i), max(time.Until(end), *duration/2)) // a Cluster takes seconds to form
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
	defer all.Wait() // should an outage fail the test, the callers still need its files
	for _, k := range kinds {
		for i := range callers {
			c := a.newCaller(seeds, k)
			c.reader = k == shared && i > 0
			all.Go(c.compete)
		}
	}
	disrupter, ours := a.newCaller(seeds, exclusive), a.newRoute()
	client := a.newClient(ours)
	for i, k := range append(slices.Repeat([]kind{exclusive}, goroutines), pool, shared) {
		c := &caller{arena: a, route: ours, Rand: rand.New(rand.NewPCG(seeds.Uint64(), 0)), kind: k, reader: k == shared}
		all.Go(func() { c.competeInProcess(client, i == 0 && c.link != nil) })
	}
	disrupter.disrupt()
	all.Wait()

	found := findings{}
	a.journal.close().judge(func(what finding, culprits ...*call) {
		switch found[what]++; {
		case len(culprits) == 0 || found[what] > 3:
		case what == needlessStops: // a machine that is too busy causes them too
			a.Logf("%s:\n%s", what, describe(culprits))
		default:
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
			c.run(c.pickStyle(), f, chaosLease)
		case c.forgetting.TryRLock():
			c.run(c.pickStyle(), f, chaosLease)
			c.forgetting.RUnlock()
		}
	}
}

// disrupt brings on the faults of the servers, each in turn, and each while a job of its own is running.
func (c *caller) disrupt() {
	c.Shuffle(len(c.outages), func(i, j int) { c.outages[i], c.outages[j] = c.outages[j], c.outages[i] })
	for i := 0; len(c.outages) > 0 && time.Now().Before(c.end); i++ {
		f := c.outages[i%len(c.outages)]
		if f.lasts > time.Until(c.end) {
			continue
		}
		c.kind = pick(c, kinds)
		if f.forgets {
			c.forgetting.Lock()
		}
		c.run(plain, f, pick(c, []time.Duration{chaosLease, 5 * chaosLease}))
		if f.forgets {
			c.forgetting.Unlock()
		}
		time.Sleep(min(2*chaosLease+c.upTo(chaosLease), time.Until(c.end)))
	}
}

func (c *caller) run(s style, f fault, lease time.Duration) {
	t := trial{c, c.journal.add(c.kind, c.reader, s, lease)}
	defer t.conclude()
	if c.link != nil {
		c.link.Record()
		defer t.mendLink()
	}
	if f.before != nil {
		f.before(t)
	}
	cleanUp := t.launch()
	defer cleanUp()
	// An outage may cost a waiter its place.
	if watched := s == urgent || s == plain && c.kind == shared && !c.reader; watched && f.name == "" && len(c.outages) == 0 && t.awaitPlace() != "" {
		t.queued = time.Now()
		fmt.Fprintln(c.stdout, t.id, "queued")
	}
	if f.early || t.awaitStart() {
		t.strike(f)
	}
	if t.fault.forgets {
		c.awaitOpen()
	}
	if t.fault.fatal {
		// If the job is not stopped, it works on into the next holder's turn.
		time.AfterFunc(2*lease, t.finish)
	} else {
		time.Sleep(c.upTo(10 * time.Millisecond))
		t.finish()
	}
	t.code = t.wait()
	t.message = t.said()
	if s == kept && t.code > 128 && !t.fault.fatal {
		t.code = exitLost // its keeper has stopped it
	}
	check(os.Remove(t.stderr))
	if t.hasStarted() {
		_ = t.guardian.Release()
	}
}

func (t trial) conclude() { t.ended = time.Now() }

func (t trial) mendLink() {
	t.link.Heal()
	if t.trap != nil {
		t.trap.Release()
	}
}

// awaitPlace returns the call's token once it is seen waiting, or "" if it never is.
func (t trial) awaitPlace() string {
	for !t.hasStarted() && !t.hasExited() {
		time.Sleep(10 * time.Millisecond)
		info, _ := t.arena.locks.Inspect(t.Context(), t.call.kind.key())
		for _, w := range info.Waiters {
			if w.PID == t.Process.Pid {
				return w.Token
			}
		}
	}
	return ""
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
