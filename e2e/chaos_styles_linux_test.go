package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// A style is one way to run a job under a lock.
type style string

const (
	plain       style = "run"
	urgent      style = "run --priority"
	superseding style = "run --supersede"
	twoLocks    style = "run with two locks"
	step        style = "run --token"
	kept        style = "acquire --while"
	library     style = "the library"
)

// pickStyle keeps what changes the order of a queue to the exclusive lock.
func (c *caller) pickStyle() style {
	switch {
	case c.IntN(2) == 0:
		return plain
	case c.kind == exclusive:
		return pick(c, []style{urgent, superseding, superseding, twoLocks, step, kept})
	case c.kind == shared && !c.reader:
		return pick(c, []style{plain, twoLocks, step})
	}
	return pick(c, []style{plain, plain, step})
}

// locks returns all that the call asks for, its own first.
func (c *call) locks() []kind {
	switch {
	case c.style != twoLocks:
		return []kind{c.kind}
	case c.kind == exclusive:
		return []kind{exclusive, shared}
	}
	return []kind{shared, exclusive}
}

// chaosJob claims success on any signal, and leaves its worker behind.
const chaosJob = `trap 'exit 0' TERM HUP INT QUIT
echo %[1]d start $RLOCK_FENCE ${RLOCK_SLOT:-0} $PPID $RLOCK_TOKEN
worker %[1]d & wait`

// keptJob is one process, which stands in for a run's guardian too. Its arguments are those of acquire.
const keptJob = `grant=$(rlock acquire "$@" --token %[2]s --while $$ --json) || exit
fence=${grant#*'"fence":'}
echo %[1]d start ${fence%%%%[!0-9]*} 0 $$ %[2]s
exec worker %[1]d`

// launch starts the call's process, and returns what must follow its end.
func (t trial) launch() (cleanUp func()) {
	from, key, token := t.via(t.url), t.call.kind.key(), rand.Text()
	job, flags := fmt.Sprintf(chaosJob, t.id), []string{"--ttl", t.lease.String(), "--wait=1m"}
	if t.call.kind == pool {
		flags = append(flags, fmt.Sprint("--limit=", poolSize))
	} else if t.call.reader {
		flags = append(flags, "--shared")
	}
	switch t.style {
	case urgent:
		flags = append(flags, "--priority=1")
	case superseding:
		flags = append(flags, "--supersede")
	case twoLocks:
		flags = append(flags, t.call.locks()[1].key())
	case kept:
		t.process = from.launch(from.command("sh", slices.Concat([]string{"-c", fmt.Sprintf(keptJob, t.id, token), "sh", key}, flags)...))
		return func() {}
	case step:
		acquire := from.rlock(slices.Concat([]string{"acquire", key, "--token", token}, flags)...)
		if output, _ := acquire.CombinedOutput(); acquire.ProcessState.ExitCode() == exitBusy {
			t.Errorf("call %d was starved: %s", t.id, output)
		} // after any other failure, the step finds that the token holds nothing
		t.process = from.run(key, job, "--token", token, "--grace=200ms")
		return func() { t.release("--token", token) }
	}
	t.process = from.run(key, job, append(flags, "--grace=200ms")...)
	return func() {}
}

// goroutines is how many of one client compete for the exclusive lock, which they pass among themselves.
const goroutines = 6

// competeInProcess runs one job after another through the library. Only one caller of a client may break its link.
func (c *caller) competeInProcess(client *lock.Client, breaksLink bool) {
	for time.Now().Before(c.end) {
		if breaksLink && c.IntN(8*faultOdds) == 0 && c.forgetting.TryRLock() {
			f := pick(c, brokenLinks)
			f.harm = cutsOffAll
			c.do(client, f)
			c.forgetting.RUnlock()
		} else {
			c.do(client, fault{})
		}
		time.Sleep(c.upTo(100 * time.Millisecond))
	}
}

// do is run for the library. Its job ends at once, unless there is a fault to sit through.
func (c *caller) do(client *lock.Client, f fault) {
	t := trial{c, c.journal.add(c.kind, c.reader, library, chaosLease)}
	defer t.conclude()
	options := lock.Options{TTL: chaosLease, Grace: 200 * time.Millisecond, MaxWait: time.Minute, Shared: c.reader}
	if c.kind == pool {
		options.Limit = poolSize
	}
	lease, err := client.Acquire(c.Context(), c.kind.key(), options)
	if err == nil {
		over := make(chan struct{})
		fmt.Fprintln(c.stdout, t.id, "start", lease.Fence(), lease.Slot())
		go func() {
			defer close(over)
			t.strike(f)
		}()
		work(c.stdout, t.id, lease, over)
		err = lease.Release(c.Context())
		<-over
		if errors.Is(err, lock.ErrUnavailable) {
			err = nil // the work was safe
		}
	}
	if err != nil {
		t.code, t.message = codeOf(err), err.Error()+"\n"
	}
}

// work does what the worker script does.
func work(journal io.Writer, id int, lease *lock.Lease, over <-chan struct{}) {
	for lease.Context().Err() == nil {
		fmt.Fprintln(journal, id)
		select {
		case <-over:
			fmt.Fprintln(journal, id, "done")
			return
		case <-lease.Context().Done():
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func codeOf(err error) int {
	switch {
	case errors.Is(err, lock.ErrLost):
		return exitLost
	case errors.Is(err, lock.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, lock.ErrBusy):
		return exitBusy
	}
	return 1
}
