package e2e

import (
	"slices"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// A topology starts an arena's servers, and says what may happen to them.
var topologies = []struct {
	name  string
	start func(*arena)
}{
	{"steady", (*arena).startSteady},
	{"restarting", (*arena).startRestarting},
	{"evicting, with INFO denied", (*arena).startEvicting},
	{"coarse clock, with INFO hidden", (*arena).startOddClock},
	{"replicated", (*arena).startReplicated},
	{"sentinel", (*arena).startSentinel},
	{"cluster", (*arena).startCluster},
}

// outage returns a fault of the servers, which always hits.
func outage(name string, harm harm, strike func(trial)) fault {
	return fault{name: name, harm: harm, strike: func(t trial) bool {
		strike(t)
		return true
	}}
}

func forgetting(name string, harm harm, strike func(trial)) fault {
	f := outage(name, harm, strike)
	f.forgets = true
	return f
}

func flushed(primary func() *redistest.Server) fault {
	return forgetting("FLUSHDB", harmless, func(trial) { primary().Do("FLUSHDB") })
}

func (a *arena) startSteady() {
	server := redistest.Start(a)
	server.WaitSettled()
	a.linkTo(server.Addr)
	a.allowDeleting(server)
}

// allowDeleting is for a server that is known to evict nothing. Any other puts a lock's key back.
func (a *arena) allowDeleting(server *redistest.Server) {
	client := server.Client()
	a.faults = append(a.faults, fault{name: "key deleted", fatal: true, harm: revokesAll, strike: func(t trial) bool {
		return client.Del(t.Context(), t.caller.kind.key()).Val() == 1
	}})
}

// restarts returns the ways in which a single server forgets.
func (a *arena) restarts(server *redistest.Server, how string) []fault {
	fromSnapshot := forgetting("restart from a snapshot"+how, stalls, func(trial) { a.restart(server.RestartFromSnapshot) })
	fromSnapshot.before = func(trial) { server.Save() }
	return []fault{
		fromSnapshot,
		forgetting("empty restart"+how, stalls, func(trial) { a.restart(server.Restart) }),
		flushed(func() *redistest.Server { return server }),
	}
}

func (a *arena) restart(how func()) {
	how()
	for _, link := range a.links {
		link.Cut() // connections die with their server
	}
}

func (a *arena) startRestarting() {
	server := redistest.Start(a, "--key-load-delay", "500", "--rdbcompression", "no")
	server.WaitSettled()
	front := redistest.NewProxy(a, server.Addr)
	front.StopReading()
	a.linkTo(front.Addr)
	a.allowDeleting(server)

	slowLoad := forgetting("restart with a slow load", stalls, func(trial) { a.restart(server.RestartFromSnapshot) })
	slowLoad.before = func(trial) {
		server.Do("EVAL", `for i = 1, 4000 do redis.call('SET', 'cached' .. i, string.rep('x', 2048), 'EX', 5) end`, 0)
		server.Save()
	}
	a.outages = append(a.restarts(server, ""), slowLoad,
		forgetting("restart behind a late proxy", stalls, func(t trial) {
			front.KeepOut(time.Hour)
			a.restart(server.Restart)
			t.stall()
			front.Heal()
		}),
		outage("server paused", stalls, func(t trial) {
			server.Pause()
			t.stall()
			server.Resume()
		}))
}

func (a *arena) startEvicting() {
	server := redistest.Start(a, append([]string{"--maxmemory-policy", "volatile-lru"}, infoDenied...)...)
	server.WaitSettled()
	a.linkTo(server.Addr)
	a.outages = append(a.restarts(server, ", INFO denied"), outage("eviction", harmless, func(trial) {
		server.Do("CONFIG", "SET", "maxmemory", "1") // every key with an expiry goes
		time.Sleep(chaosLease / 10)
		server.Do("CONFIG", "SET", "maxmemory", "0")
	}))
}

// startOddClock has no restart, since the proxy that changes the clock remembers scripts.
func (a *arena) startOddClock() {
	server, front := redistest.StartHidingInfo(a)
	server.WaitSettled()
	clock := redistest.Clock{Resolution: time.Millisecond}
	front.SetClock(clock)
	a.linkTo(front.Addr)
	a.outages = []fault{
		flushed(func() *redistest.Server { return server }),
		// Keys expire by the real clock, and a longer step would have them go before their time.
		outage("clock stepped back", rewinds, func(trial) {
			clock.Offset -= 300 * time.Millisecond
			front.SetClock(clock)
		}),
	}
}

// startReplicated has each link stand for what one host believes of the primary's name.
func (a *arena) startReplicated() {
	r := redistest.StartReplicated(a, 1)
	r.WaitSettled()
	primary, replica := r.Primary, r.Replicas[0]
	a.linkTo(primary.Addr)
	changeRoles := func(t trial) {
		primary, replica = replica, primary
		for _, link := range a.links {
			if t.IntN(2) == 0 {
				link.Retarget(primary.Addr)
			}
		}
		t.stall()
		for _, link := range a.links {
			link.Retarget(primary.Addr)
		}
		replica.Follow(primary.Addr)
		awaitReplica(primary)
	}
	a.outages = []fault{
		flushed(func() *redistest.Server { return primary }),
		outage("replica shut down", harmless, func(t trial) { t.bounce(replica, primary) }),
		outage("promotion beside a living primary", stalls, func(t trial) {
			replica.Do("REPLICAOF", "NO", "ONE")
			changeRoles(t)
		}),
		outage("FAILOVER", stalls, func(t trial) {
			primary.Do("FAILOVER")
			redistest.Eventually(a, "the roles to change", func() bool { return primary.Info("master_link_status") == "up" })
			changeRoles(t)
		}),
	}
}

// bounce shuts a replica down for a while.
func (t trial) bounce(replica, primary *redistest.Server) {
	replica.Kill()
	t.stall()
	replica.Restart()
	awaitReplica(primary)
}

func (a *arena) startSentinel() {
	group := redistest.StartSentinel(a, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	a.newRoute = func() route { return route{url: group.URL()} }
	failover := func(name string, fail, mend func(*redistest.Server)) fault {
		return outage(name, stalls, func(trial) {
			old := group.Primary()
			fail(old)
			group.WaitFailover(old)
			mend(old)
			group.Rejoin()
		})
	}
	forced := failover("SENTINEL FAILOVER", func(*redistest.Server) { group.BeginFailover() }, func(*redistest.Server) {})
	forced.lasts = 10 * time.Second
	a.outages = []fault{
		flushed(group.Primary), forced,
		failover("Sentinel primary killed", (*redistest.Server).Kill, (*redistest.Server).Restart),
		failover("Sentinel primary cut off", group.Isolate, group.Heal),
	}
}

func (a *arena) startCluster() {
	cluster := redistest.StartCluster(a, 1)
	cluster.WaitSettled()
	key := exclusive.key()
	primary := cluster.Owner(key)
	replica, bystander := cluster.Replica(primary), cluster.Nodes[(slices.Index(cluster.Nodes, primary)+1)%3]
	a.newRoute = func() route { return route{url: bystander.URL()} }
	a.outages = []fault{
		flushed(func() *redistest.Server { return primary }),
		outage("Cluster replica shut down", harmless, func(t trial) { t.bounce(replica, primary) }),
		outage("Cluster primary killed", stalls, func(trial) {
			primary, replica = cluster.Failover(key), primary
			replica.Restart()
			awaitReplica(primary)
		}),
	}
}

// awaitReplica ends each failover, because the promise does not cover one with no replica confirming.
func awaitReplica(primary *redistest.Server) { primary.WaitReplicas(1) }
