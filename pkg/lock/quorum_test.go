package lock_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func startQuorum(t *testing.T, n int) (servers redistest.Servers) {
	for range n {
		servers = append(servers, redistest.Start(t))
	}
	servers.WaitSettled()
	return servers
}

func urls(servers redistest.Servers) (urls []string) {
	for _, server := range servers {
		urls = append(urls, server.URL())
	}
	return urls
}

func TestQuorumNeedsOnlyAMajority(t *testing.T) {
	t.Parallel()
	servers := startQuorum(t, 5)
	servers[0].Kill()
	servers[1].Pause()
	// Were the silent server waited for, this would outlast the test.
	c := dial(t, lock.Config{Timeout: time.Hour}, urls(servers)...)
	release(t, c.hold("job", exclusive))
	lease := c.hold("job", lock.Options{TTL: 2 * time.Second})
	equal(t, "fence", lease.Fence(), 0)
	c.refused("job", exclusive, lock.ErrBusy)
	renews(t, lease, 2)

	servers[2].Kill()
	_ = loses(t, lease)
	dial(t, lock.Config{Timeout: 2 * time.Second}, urls(servers)...).refused("other", exclusive, lock.ErrUnavailable)
	redistest.Eventually(t, "the failed attempt is undone", func() bool { return servers[3].Do("exists", "other").Val() == int64(0) })
	servers[1].Kill()
}

func TestQuorumUndoesAMinorityGrant(t *testing.T) {
	t.Parallel()
	servers := startQuorum(t, 3)
	servers[0].Do("set", "job", "theirs")
	servers[1].Do("set", "job", "theirs")
	c := dial(t, lock.Config{}, urls(servers)...)
	c.refused("job", detached, lock.ErrBusy)
	redistest.Eventually(t, "the grant is undone", func() bool { return servers[2].Do("exists", "job").Val() == int64(0) })
	ok(t, c.Force(t.Context(), c.info("job"), ""))
	c.hold("job", exclusive)
}

func TestQuorumWinsPastALeftoverAndThenFillsIn(t *testing.T) {
	t.Parallel()
	servers := startQuorum(t, 3)
	servers[0].Do("set", "job", "a leftover")
	far := redistest.NewProxy(t, servers[2].Addr)
	far.SetLatency(30 * time.Millisecond)
	lease := dial(t, lock.Config{}, servers[0].URL(), servers[1].URL(), far.URL()).hold("job", exclusive)

	servers[0].Do("del", "job")
	redistest.Eventually(t, "the lease has all three", func() bool { return servers[0].Do("exists", "job").Val() == int64(1) })
	servers[1].Kill()
	renews(t, lease, 2)

	servers[0].Do("del", "job", companion("job", "state"))
	servers[2].Do("del", "job", companion("job", "state"))
	_ = loses(t, lease) // filling in never hides a loss
}

func TestQuorumRaceHasExactlyOneWinner(t *testing.T) {
	t.Parallel()
	servers := startQuorum(t, 3)
	var clients []client
	for range 6 {
		clients = append(clients, dial(t, lock.Config{}, urls(servers)...))
	}
	for round := range 10 {
		var winners atomic.Int32
		var racers sync.WaitGroup
		for _, c := range clients {
			racers.Go(func() {
				if _, err := c.TryAcquire(t.Context(), fmt.Sprint(round), exclusive); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, lock.ErrBusy) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		equal(t, "winners", winners.Load(), 1)
	}
}

func TestQuorumRefusesWhatIsUnsound(t *testing.T) {
	t.Parallel()
	servers := startQuorum(t, 3)
	c := dial(t, lock.Config{}, urls(servers)...)
	c.refused("job", lock.Options{Limit: 2}, lock.ErrInvalid)
	for _, unsound := range []lock.Options{daily, once("v1"), {Slots: []string{"a"}}, {Priority: 1}, {Supersede: true}} {
		c.refused("job", unsound, lock.ErrInvalid)
	}

	servers[2].Kill()
	alias := redistest.NewProxy(t, servers[0].Addr)
	dial(t, lock.Config{}, servers[0].URL(), alias.URL(), servers[2].URL()).refused("job", exclusive, lock.ErrInvalid)
}
