package lock_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/local"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// opener makes another client of one running topology.
type opener func(*testing.T, lock.Config) client

func at(urls ...string) opener {
	return func(t *testing.T, config lock.Config) client { return dial(t, config, urls...) }
}

var topologies = map[string]func(*testing.T) opener{
	"standalone": func(t *testing.T) opener { return at(redistest.Shared(t).URL()) },
	"replicated": func(t *testing.T) opener {
		group := redistest.StartReplicated(t, 1)
		group.WaitSettled()
		return at(group.Primary.URL())
	},
	"sentinel": func(t *testing.T) opener {
		group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
		group.WaitSettled()
		return at(group.URL())
	},
	"failover client": func(t *testing.T) opener {
		group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
		group.WaitSettled()
		return func(t *testing.T, config lock.Config) client { return failoverClient(t, group, config) }
	},
	"cluster": func(t *testing.T) opener {
		cluster := redistest.StartCluster(t, 0)
		cluster.WaitSettled()
		return at(cluster.URL())
	},
	"cluster client": func(t *testing.T) opener {
		cluster := redistest.StartCluster(t, 0)
		cluster.WaitSettled()
		return func(t *testing.T, config lock.Config) client {
			c, err := lock.New(cluster.Client(), config)
			return adopt(t, c, err)
		}
	},
	"quorum": func(t *testing.T) opener { return at(urls(startQuorum(t, 3))...) },
	"no channels or INFO": func(t *testing.T) opener {
		server := redistest.Start(t)
		server.Do("acl", "setuser", "job", "on", ">pw", "~app*", "resetchannels", "+@all", "-@dangerous", "-@pubsub")
		return at("redis://job:pw@" + server.Addr)
	},
	"local": func(t *testing.T) opener {
		dir, err := os.MkdirTemp("", "rlock") //nolint:usetesting // a socket's path must be short
		ok(t, err)
		via := func() connect.Server {
			return connect.Via("local", func(ctx context.Context) (net.Conn, error) { return local.Dial(ctx, dir) })
		}
		first := via() // which keeps the server alive
		pid, err := strconv.Atoi(first.Client.InfoMap(t.Context(), "server").Item("Server", "process_id"))
		ok(t, err)
		t.Cleanup(func() {
			ok(t, syscall.Kill(pid, syscall.SIGKILL))
			redistest.Eventually(t, "the server is gone", func() bool { return syscall.Kill(pid, 0) != nil })
			ok(t, errors.Join(first.Close(), os.RemoveAll(dir)))
		})
		return func(t *testing.T, config lock.Config) client { return over(t, config, via()) }
	},
}

// TestConformance runs one set of rules on every kind of server.
func TestConformance(t *testing.T) {
	t.Parallel()
	rules := []struct {
		name     string
		check    func(t *testing.T, a, b client)
		onQuorum bool
	}{
		{"one holder", oneHolder, true},
		{"no lost update", noLostUpdate, true},
		{"only the token", onlyTheToken, true},
		{"readers and writers", readersAndWriters, true},
		{"revocation", revocation, true},
		{"steps", steps, true},
		{"list and history", listAndHistory, true},
		{"arrival order", arrivalOrder, false},
		{"pool", pool, false},
		{"once per period", oncePerPeriod, false},
	}
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := start(t)
			for _, rule := range rules {
				if rule.onQuorum || name != "quorum" {
					t.Run(rule.name, func(t *testing.T) {
						t.Parallel() // each prefix has a first epoch to sit out
						config := lock.Config{Prefix: "app*[" + uuid.NewString() + ":", History: true}
						rule.check(t, open(t, config), open(t, config))
					})
				}
			}
		})
	}
}

func oneHolder(t *testing.T, a, b client) {
	lease := a.hold("job", lock.Options{Command: "deploy.sh", Reason: "release 42", Labels: map[string]string{"team": "web"}})
	var busy *lock.BusyError
	if !errors.As(b.refusal("job", exclusive, lock.ErrBusy), &busy) || busy.Holder.Reason != "release 42" {
		t.Fatalf("busy does not name the holder: %+v", busy)
	}
	release(t, b.hold("other job", exclusive))

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := b.Acquire(ctx, "job", exclusive)
	is(t, err, lock.ErrBusy)
	is(t, err, context.DeadlineExceeded)

	renews(t, lease, 1)
	info := b.info("job")
	equal(t, "waiters", len(info.Waiters), 0)
	holder := info.Holders[0]
	equal(t, "holder", fmt.Sprint(info.State, holder.Token, holder.Fence, holder.PID, holder.Command, holder.Labels),
		fmt.Sprint(lock.StateHeld, lease.Token(), lease.Fence(), os.Getpid(), "deploy.sh", map[string]string{"team": "web"}))
	release(t, lease, lease)
	is(t, lease.Context().Err(), context.Canceled)
	equal(t, "state", b.info("job").State, lock.StateFree)
}

func noLostUpdate(t *testing.T, a, b client) {
	var counter atomic.Int64 // loaded and stored, never added to
	var workers sync.WaitGroup
	for _, c := range []client{a, b, a, b, a, b} {
		workers.Go(func() {
			for range 5 {
				err := c.Do(t.Context(), "counter", exclusive, func(context.Context, *lock.Lease) error {
					seen := counter.Load()
					time.Sleep(time.Millisecond)
					counter.Store(seen + 1)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	equal(t, "counter", counter.Load(), 30)
}

func onlyTheToken(t *testing.T, a, b client) {
	token := a.hold("job", detached).Token()
	strangerFails := func(token string) {
		t.Helper()
		is(t, b.Release(t.Context(), "job", token, ""), lock.ErrNotHeld)
		_, err := b.Extend(t.Context(), "job", token, 0)
		is(t, err, lock.ErrNotHeld)
	}
	strangerFails("wrong")
	again := detached
	again.Token = token
	b.hold("job", again)
	equal(t, "holders after a repeated call", len(b.info("job").Holders), 1)

	holder, err := b.Extend(t.Context(), "job", token, 300*time.Millisecond)
	ok(t, err)
	equal(t, "time left", holder.Expires.Sub(holder.Renewed), 300*time.Millisecond)
	next := b.start("job", detached).granted()
	if since := b.info("job").Holders[0].Since; since.Before(holder.Expires.Add(-100 * time.Millisecond)) {
		t.Fatalf("granted at %v, before the expiry at %v", since, holder.Expires)
	}
	strangerFails(token)
	ok(t, a.Release(t.Context(), "job", next.Token(), ""))
	strangerFails(next.Token())
	equal(t, "state", b.info("job").State, lock.StateFree)
}

func readersAndWriters(t *testing.T, a, b client) {
	first, second := a.hold("data", shared), b.hold("data", shared)
	a.refused("data", exclusive, lock.ErrBusy)
	release(t, first)
	a.refused("data", exclusive, lock.ErrBusy)
	writer := a.start("data", exclusive)
	release(t, second)
	writer.granted()
	b.refused("data", shared, lock.ErrBusy)
}

func revocation(t *testing.T, a, b client) {
	lease := a.hold("job", exclusive)
	seen, forced := b.info("job"), make(chan error, 1)
	go func() { forced <- b.Force(t.Context(), seen, "hung") }()

	var lost *lock.LostError
	if !errors.As(loses(t, lease), &lost) || lost.By.Reason != "hung" {
		t.Fatalf("the holder was not told why: %v", lost)
	}
	b.refused("job", exclusive, lock.ErrBusy)
	equal(t, "Force has returned while the holder is stopping", len(forced), 0)
	is(t, lease.Release(t.Context()), lock.ErrLost)
	ok(t, receive(t, "Force", forced))

	successor := b.start("job", exclusive).granted()
	is(t, b.Force(t.Context(), seen, ""), lock.ErrNotHeld)
	release(t, successor)
}

func listAndHistory(t *testing.T, a, b client) {
	ok(t, a.hold("idle", exclusive).Finish(t.Context(), lock.Outcome{ExitCode: 7}))
	names := []string{"a", "b b", "c*", "d/e", "{f}g", "ü"}
	for _, name := range names {
		a.hold(name, exclusive)
	}
	equal(t, "all", fmt.Sprint(b.names("")), fmt.Sprint(names))
	equal(t, "by pattern", fmt.Sprint(b.names("[ad]*")), "[a d/e]")
	equal(t, "history", b.story("idle"), "run=7")
}

func arrivalOrder(t *testing.T, a, b client) {
	lease := a.hold("job", exclusive)
	var waiters []*pending
	for _, c := range []client{b, a, b, b, a} {
		waiters = append(waiters, c.enqueue("job", lock.Options{TTL: time.Hour}))
	}
	waiters[2].cancel()
	_, err := waiters[2].result()
	is(t, err, context.Canceled)
	equal(t, "waiters after one left", len(a.info("job").Waiters), 4)

	for _, waiter := range append(waiters[:2], waiters[3:]...) {
		waiter.stillWaits()
		release(t, lease)
		next := waiter.granted()
		if next.Fence() <= lease.Fence() {
			t.Fatalf("fence %d follows %d", next.Fence(), lease.Fence())
		}
		lease = next
		redistest.Eventually(t, "the new holder has its full TTL", func() bool { return lease.TimeLeft() > 50*time.Minute })
	}
}

func pool(t *testing.T, a, b client) {
	three := lock.Options{Limit: 3}
	var leases []*lock.Lease
	for slot := range 3 {
		leases = append(leases, a.hold("pool", three))
		equal(t, "slot", leases[slot].Slot(), slot+1)
	}
	b.refused("pool", three, lock.ErrBusy)
	b.refused("pool", lock.Options{Limit: 4}, lock.ErrInvalid)
	waiter := b.enqueue("pool", three)
	release(t, leases[1])
	equal(t, "slot handed over", waiter.granted().Slot(), 2)
}

func oncePerPeriod(t *testing.T, a, b client) {
	lease := a.hold("daily", daily)
	b.refused("daily", daily, lock.ErrNotDue)
	equal(t, "next turn", b.info("daily").NextDue.Unix(), today.End.Unix())
	release(t, lease)
	b.refused("daily", daily, lock.ErrNotDue)
	equal(t, "history", b.story("daily"), "run=0 skipped×2")
}
