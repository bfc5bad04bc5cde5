package e2e

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// An arena is one topology, with a lock of each kind on it.
type arena struct {
	*testing.T
	site
	journal *journal
	end     time.Time

	newRoute        func() route
	links           []*redistest.Proxy
	faults, outages []fault      // of one call, and of the servers
	locks           *lock.Client // for the arena's own questions

	// The promise ends where a server forgets its locks while a holder cannot reach it, since
	// that holder cannot reclaim. So a fault that forgets and one that cuts off exclude each other.
	forgetting sync.RWMutex
}

// A route is one caller's way to the servers.
type route struct {
	url  string
	link *redistest.Proxy // nil where the servers say how to reach them
}

func newArena(t *testing.T, start func(*arena)) *arena {
	a := &arena{T: t, journal: newJournal(), faults: slices.Clone(processFaults)}
	a.site = site{dir: t.TempDir(), stdout: a.journal.input}
	start(a)
	a.locks = a.newClient(a.newRoute())
	return a
}

// linkTo gives each caller a link of its own to addr, which can fail.
func (a *arena) linkTo(addr string) {
	a.newRoute = func() route {
		link := redistest.NewProxy(a, addr)
		a.links = append(a.links, link)
		return route{link.URL(), link}
	}
	a.faults = append(a.faults, linkFaults...)
}

func (a *arena) newClient(r route) *lock.Client {
	server := must(connect.Open(connect.Settings{URLs: []string{r.url}}))[0]
	client := must(lock.New(server.Client, lock.Config{Witness: server.Witness}))
	a.Cleanup(func() {
		client.Close()
		server.Close()
	})
	return client
}

// awaitOpen returns once the server grants locks again, and a rival has had time to get in if it can.
func (a *arena) awaitOpen() {
	redistest.Eventually(a, "the server to grant locks", func() bool {
		lease, err := a.locks.TryAcquire(a.Context(), kind("probe").key(), lock.Options{TTL: chaosLease})
		return err == nil && lease.Release(a.Context()) == nil
	})
	time.Sleep(chaosLease / 4)
}
