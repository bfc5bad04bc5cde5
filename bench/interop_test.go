package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/rueidis/rueidislock"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// A stranger is another library. It tries once for a lock, and returns nil if that is busy.
// Its release reports whether the lock was still its own.
type stranger struct {
	kind   string // as Inspect should guess it
	prefix string // that it puts before a lock's name
	try    func(t *testing.T, server *redistest.Server, name string) (release func() bool)
}

func tryRedsync(t *testing.T, server *redistest.Server, name string) func() bool {
	mutex := redsync.New(goredis.NewPool(server.Client())).NewMutex(name, redsync.WithExpiry(time.Hour))
	err := mutex.TryLockContext(t.Context())
	if _, busy := errors.AsType[*redsync.ErrTaken](err); busy {
		return nil
	}
	must(t, err)
	return func() bool {
		freed, _ := mutex.UnlockContext(t.Context())
		return freed
	}
}

func tryRedislock(t *testing.T, server *redistest.Server, name string) func() bool {
	held, err := redislock.Obtain(t.Context(), server.Client(), name, time.Hour, &redislock.Options{Metadata: "nightly report"})
	if errors.Is(err, redislock.ErrNotObtained) {
		return nil
	}
	must(t, err)
	return func() bool { return held.Release(t.Context()) == nil }
}

func tryRueidislock(t *testing.T, server *redistest.Server, name string) func() bool {
	client, err := newRueidisLocker(server.Addr)
	must(t, err)
	t.Cleanup(client.Close)
	_, release, err := client.TryWithContext(t.Context(), name)
	if errors.Is(err, rueidislock.ErrNotLocked) {
		return nil
	}
	must(t, err)
	// Its release reports nothing, so look at what it did.
	key := rueidisPrefix + name
	value := server.Do("GET", key).Val()
	return func() bool {
		before := server.Do("GET", key).Val()
		release()
		return before == value && server.Do("GET", key).Val() != value
	}
}

const rueidisPrefix = "rueidislock:0:"

const redisPy = `
import sys, redis
lock = redis.Redis.from_url(sys.argv[1]).lock(sys.argv[2])
print(lock.acquire(blocking=False), flush=True)
if sys.stdin.readline():
    try:
        lock.release()
        print(True)
    except redis.exceptions.LockNotOwnedError:
        print(False)
`

func tryRedisPy(t *testing.T, server *redistest.Server, name string) func() bool {
	python := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", redisPy, server.URL(), name)
	python.Stderr = os.Stderr
	stdin, err := python.StdinPipe()
	must(t, err)
	stdout, err := python.StdoutPipe()
	must(t, err)
	if err := python.Start(); err != nil {
		t.Fatalf("%v; try `apt install python3-redis`", err)
	}
	t.Cleanup(func() { _ = python.Wait() })
	lines := bufio.NewScanner(stdout)
	answer := func() bool {
		if !lines.Scan() {
			t.Fatal("Python gave no answer; try `apt install python3-redis`")
		}
		return lines.Text() == "True"
	}
	if !answer() {
		return nil
	}
	return func() bool {
		fmt.Fprintln(stdin)
		return answer()
	}
}

// A meeting is rlock and a stranger at one lock.
type meeting struct {
	*testing.T
	stranger
	server *redistest.Server
	locks  *lock.Client
}

func withEachStranger(t *testing.T, test func(meeting)) {
	t.Parallel()
	for _, s := range []stranger{
		{"redsync", "", tryRedsync},
		{"redislock", "", tryRedislock},
		{"redis-py", "", tryRedisPy},
		{"rueidislock", rueidisPrefix, tryRueidislock},
	} {
		t.Run(s.kind, func(t *testing.T) {
			t.Parallel()
			server := redistest.Shared(t)
			locks, err := lock.New(server.Client(), lock.Config{Prefix: s.prefix})
			must(t, err)
			defer locks.Close()
			test(meeting{t, s, server, locks})
		})
	}
}

func (m meeting) theyHold() (release func() bool) {
	m.Helper()
	if release = m.try(m.T, m.server, m.Name()); release == nil {
		m.Fatal("they could not take a free lock")
	}
	return release
}

func (m meeting) theyAreKeptOut() {
	m.Helper()
	if m.try(m.T, m.server, m.Name()) != nil {
		m.Fatal("they took a lock that rlock holds")
	}
}

func (m meeting) weHold(options lock.Options) *lock.Lease {
	m.Helper()
	lease, err := m.locks.TryAcquire(m.Context(), m.Name(), options)
	must(m.T, err)
	return lease
}

func (m meeting) inspect() lock.Info {
	m.Helper()
	info, err := m.locks.Inspect(m.Context(), m.Name())
	must(m.T, err)
	return info
}

func (m meeting) theyRelease(release func() bool) {
	m.Helper()
	if !release() {
		m.Fatal("their lock was no longer theirs")
	}
}

var modes = []lock.Options{{}, {Shared: true}, {Limit: 2}}

func TestRlockKeepsOthersOut(t *testing.T) {
	withEachStranger(t, func(m meeting) {
		for _, options := range modes {
			lease := m.weHold(options)
			m.theyAreKeptOut()
			must(m.T, lease.Release(m.Context()))
			m.theyRelease(m.theyHold())
		}
	})
}

func TestOthersKeepRlockOut(t *testing.T) {
	withEachStranger(t, func(m meeting) {
		release := m.theyHold()
		for _, options := range modes {
			if _, err := m.locks.TryAcquire(m.Context(), m.Name(), options); !errors.Is(err, lock.ErrBusy) {
				m.Errorf("with %+v: got %v, want ErrBusy", options, err)
			}
		}
		m.theyRelease(release)
	})
}

func TestInspectGuessesTheClient(t *testing.T) {
	withEachStranger(t, func(m meeting) {
		release := m.theyHold()
		info := m.inspect()
		if info.State != lock.StateForeign || info.Foreign.Kind != m.kind {
			m.Fatalf("got %s, %+v", info.State, info.Foreign)
		}
		if neverExpires := m.kind == "redis-py"; info.Stuck() != neverExpires {
			m.Errorf("Stuck() is %v with a TTL of %d", info.Stuck(), info.Foreign.TTLMillis)
		}
		m.theyRelease(release)
	})
}

func TestAWaiterFollowsTheirRelease(t *testing.T) {
	withEachStranger(t, func(m meeting) {
		release := m.theyHold()
		ctx, cancel := context.WithTimeout(m.Context(), 30*time.Second) // before any of their locks expires
		defer cancel()
		var lease *lock.Lease
		acquired := make(chan error, 1)
		go func() {
			var err error
			lease, err = m.locks.Acquire(ctx, m.Name(), lock.Options{})
			acquired <- err
		}()
		redistest.Eventually(m, "rlock to queue", func() bool { return len(m.inspect().Waiters) == 1 })
		m.theyRelease(release)
		must(m.T, <-acquired)
		m.theyAreKeptOut()
		must(m.T, lease.Release(m.Context()))
	})
}

func TestForceFreesTheirLock(t *testing.T) {
	withEachStranger(t, func(m meeting) {
		release := m.theyHold()
		must(m.T, m.locks.Force(m.Context(), m.inspect(), "stuck"))
		lease := m.weHold(lock.Options{})
		if release() {
			m.Error("their late release succeeded")
		}
		m.theyAreKeptOut()
		must(m.T, lease.Release(m.Context()))
	})
}

func TestForceSparesTheirSuccessor(t *testing.T) {
	withEachStranger(t, func(m meeting) {
		release := m.theyHold()
		seen := m.inspect()
		m.theyRelease(release)
		release = m.theyHold()
		if err := m.locks.Force(m.Context(), seen, "stuck"); !errors.Is(err, lock.ErrNotHeld) {
			m.Errorf("got %v, want ErrNotHeld", err)
		}
		m.theyRelease(release)
	})
}

func TestAMixedCrowdNeverOverlaps(t *testing.T) {
	t.Parallel()
	server := redistest.Shared(t)
	locks, err := lock.New(server.Client(), lock.Config{})
	must(t, err)
	defer locks.Close()
	clients := []locker{
		rlockLocker(locks), spinLocker(server.Client(), time.Millisecond),
		redsyncLocker(server.Client(), time.Millisecond), redislockLocker(server.Client(), time.Millisecond),
	}
	rdb := server.Client()
	_, err = contend(t.Context(), 8, clients, []string{t.Name()}, time.Second/2, func() error { return rdb.Ping(t.Context()).Err() })
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
