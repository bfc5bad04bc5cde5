package e2e

import (
	"net"
	"slices"
	"sync"
	"testing"
	"time"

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
	locks           *lock.Client // straight to a single server

	// The promise ends where a server forgets its locks while a holder cannot reach it,
	// since that holder cannot reclaim. So a restart and a fault that cuts off exclude each other.
	restarting sync.RWMutex
}

// A route is one caller's way to the servers.
type route struct {
	url  string
	link *redistest.Proxy // nil where the servers say how to reach them
}

var topologies = []struct {
	name  string
	start func(*arena)
}{
	{"steady", func(a *arena) { a.startSingle() }},
	{"restarting", (*arena).startRestarting},
	{"sentinel", (*arena).startSentinel},
	{"cluster", (*arena).startCluster},
}

func newArena(t *testing.T, start func(*arena)) *arena {
	a := &arena{T: t, journal: newJournal(), faults: processFaults}
	a.site = site{dir: t.TempDir(), stdout: a.journal.input}
	start(a)
	return a
}

func (a *arena) startSingle() *redistest.Server {
	server := redistest.Start(a)
	server.WaitSettled()
	client := server.Client()
	a.locks = must(lock.New(client, lock.Config{}))
	a.Cleanup(func() { a.locks.Close() })
	a.newRoute = func() route {
		link := redistest.NewProxy(a, server.Addr)
		a.links = append(a.links, link)
		return route{link.URL(), link}
	}
	a.faults = slices.Concat(a.faults, linkFaults, []fault{{name: "key deleted", fatal: true, strike: func(t trial) bool {
		return client.Del(t.Context(), t.caller.kind.key()).Val() == 1
	}}})
	return server
}

func (a *arena) startRestarting() {
	server := a.startSingle()
	server.Save()
	restart := func(name string, how func()) fault {
		return fault{name: name, restarts: true, strike: func(trial) bool {
			how()
			for _, link := range a.links {
				link.Cut() // connections die with their server
			}
			server.WaitSettled()
			time.Sleep(chaosLease / 4) // for a rival to get in, if it can
			return true
		}}
	}
	fromSnapshot := restart("restart from a snapshot", server.RestartFromSnapshot)
	fromSnapshot.before = func(trial) { server.Save() }
	a.outages = []fault{restart("empty restart", server.Restart), fromSnapshot, {name: "server paused", strike: func(t trial) bool {
		server.Pause()
		t.stall()
		server.Resume()
		return true
	}}}
}

func (a *arena) startSentinel() {
	group := redistest.StartSentinel(a, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	a.newRoute = func() route { return route{url: group.URL()} }
	failover := func(name string, fail, mend func(*redistest.Server)) fault {
		return fault{name: name, strike: func(trial) bool {
			old := group.Primary()
			fail(old)
			primary := group.WaitFailover(old)
			mend(old)
			host, port, _ := net.SplitHostPort(group.Proxy(primary).Addr)
			old.Do("REPLICAOF", host, port) // the sentinels would take ten seconds to say so
			awaitReplica(primary)
			return true
		}}
	}
	a.outages = []fault{
		failover("Sentinel primary killed", (*redistest.Server).Kill, (*redistest.Server).Restart),
		failover("Sentinel primary cut off", group.Isolate, group.Heal),
	}
}

func (a *arena) startCluster() {
	cluster := redistest.StartCluster(a, 1)
	cluster.WaitSettled()
	key := exclusive.key()
	bystander := cluster.Nodes[(slices.Index(cluster.Nodes, cluster.Owner(key))+1)%3]
	a.newRoute = func() route { return route{url: bystander.URL()} }
	a.outages = []fault{{name: "Cluster primary killed", strike: func(trial) bool {
		old := cluster.Owner(key)
		primary := cluster.Failover(key)
		old.Restart()
		awaitReplica(primary)
		return true
	}}}
}

// awaitReplica ends each failover, because the promise does not cover one with no replica confirming.
func awaitReplica(primary *redistest.Server) { primary.WaitReplicas(1) }
