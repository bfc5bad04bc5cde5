package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/internal/transport"
)

// replicatedScene has no Sentinel. Its link is the name that should follow the primary.
func replicatedScene(t *testing.T, replicas int) (*scene, redistest.Servers) {
	r := redistest.StartReplicated(t, replicas)
	return proxiedScene(t, r.Primary), r.Replicas
}

// clusterScene is given a node that does not have the lock. Its server is the one that does.
func clusterScene(t *testing.T, replicas int) (*scene, *redistest.Cluster) {
	cluster := redistest.StartCluster(t, replicas)
	cluster.WaitSettled()
	owner := cluster.Owner(lockName)
	s := sceneWith(t, "RLOCK_REDIS="+cluster.Nodes[(slices.Index(cluster.Nodes, owner)+1)%3].URL())
	s.server = owner
	return s, cluster
}

// promote leaves the old primary running, and has the scene's own calls go to the new one. The name does not follow yet.
func (s *scene) promote(replica *redistest.Server) {
	replica.Do("REPLICAOF", "NO", "ONE")
	s.site = s.via(replica.URL())
}

// outlastLease waits for more renewals than a shortLease has room for.
func (s *scene) outlastLease() {
	s.Helper()
	s.awaitRenewals(6)
}

func TestNewJobOnEachOfTwoPrimaries(t *testing.T) {
	t.Parallel()
	s, replicas := replicatedScene(t, 1)
	s.promote(replicas[0])
	s.server.WaitReplicas(0)
	s.rival = s.arrive(s.via(s.link.URL()), "rival")
	s.holder = s.arrive(s.site, "old")
	s.awaitWork("old")
	s.awaitSaid(s.rival, "is a primary now")

	s.link.Retarget(replicas[0].Addr)
	s.awaitQueued(s.rival)
	s.expectUndisturbed()
}

func TestHolderOnAReplacedPrimary(t *testing.T) {
	t.Parallel()
	for name, count := range map[string]int{"one replica": 1, "two replicas": 2} {
		parallel(t, name+", and the name stays", func(t *testing.T) {
			s, replicas := replicatedScene(t, count)
			s.holdAsUsual(stubborn, shortLease)
			s.promote(replicas[0])
			s.rival = s.arrive(s.site, "rival")
			s.expectTakeover()
			s.expectStopped(exitLost)
			s.expectSaid(s.holder, "is a primary now")
		})
		parallel(t, name+", and the name follows", func(t *testing.T) {
			s, replicas := replicatedScene(t, count)
			s.holdAsUsual(stubborn)
			s.promote(replicas[0])
			s.rival = s.arrive(s.site, "rival")
			s.awaitSaid(s.holder, "is a primary now")
			s.link.Retarget(replicas[0].Addr)
			s.expectUndisturbed()
		})
	}
}

// The replica has missed renewals, so the lease that it knows of is over when it is promoted.
func TestReplicaPromotedAfterFallingBehind(t *testing.T) {
	t.Parallel()
	s, replicas := replicatedScene(t, 1)
	s.holdAsUsual(stubborn, "--ttl=10s")
	replicas[0].Do("CONFIG", "SET", "masterauth", "wrong")
	s.server.Do("CLIENT", "KILL", "TYPE", "replica")
	s.await("the lease to run out on the replica", func() bool { return must(replicas[0].Do("EXISTS", lockName).Int()) == 0 })
	s.expectAlive(s.holder)
	s.promote(replicas[0])
	s.rival = s.arrive(s.site, "rival")
	s.expectTakeover()
	s.expectStopped(exitLost)
}

func TestOnlyReplica(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*scene, *redistest.Server){
		"replicated": func(t *testing.T) (*scene, *redistest.Server) {
			s, replicas := replicatedScene(t, 1)
			return s, replicas[0]
		},
		"Cluster": func(t *testing.T) (*scene, *redistest.Server) {
			s, cluster := clusterScene(t, 1)
			return s, cluster.Replica(s.server)
		},
	} {
		parallel(t, name+", shut down", func(t *testing.T) {
			s, replica := start(t)
			s.holdAsUsual(stubborn, shortLease)
			s.awaitRenewals(1)
			replica.Kill()
			s.queueRival()
			s.outlastLease()
			s.expectUndisturbed()
			if said := s.holder.said() + s.rival.said(); strings.Contains(said, "replica") {
				t.Errorf("rlock said %q", said)
			}
		})
		parallel(t, name+", silent", func(t *testing.T) {
			s, replica := start(t)
			s.holdAsUsual(stubborn)
			s.queueRival()
			replica.Pause()
			s.awaitSaid(s.holder, "in danger")
			s.expectSaid(s.holder, replica.Addr+" does not answer")
			replica.Resume()
			s.expectUndisturbed()
		})
	}
}

func TestOneOfTwoReplicasSilent(t *testing.T) {
	t.Parallel()
	s, replicas := replicatedScene(t, 2)
	s.holdAsUsual(stubborn, shortLease)
	s.queueRival()
	replicas[0].Pause()
	s.awaitSaid(s.holder, "in danger")
	s.outlastLease()
	replicas[0].Resume()
	s.expectUndisturbed()
}

// This is the one test that sits out a whole hold-off.
func TestReplicaGoneSilentForGood(t *testing.T) {
	t.Parallel()
	s, replicas := replicatedScene(t, 1)
	replicas[0].Pause()
	s.server.Do("CLIENT", "KILL", "TYPE", "replica")
	began := time.Now()
	s.holdAsUsual(stubborn, shortLease)
	if waited := time.Since(began); waited < transport.HoldOff {
		t.Errorf("the job started after %v", waited)
	}
	s.expectSaid(s.holder, "may have been promoted")
	s.queueRival()
	s.outlastLease()
	s.expectUndisturbed()
}

func TestFailoverBehindAName(t *testing.T) {
	t.Parallel()
	s, replicas := replicatedScene(t, 1)
	s.holdAsUsual(stubborn)
	s.queueRival()
	last := s.enqueue(s.site, "last")
	s.awaitListeners(2)
	host, port, _ := net.SplitHostPort(replicas[0].Addr)
	s.server.Do("FAILOVER", "TO", host, port)
	s.await("the roles to change", func() bool { return s.server.Info("master_link_status") == "up" })
	s.link.Retarget(replicas[0].Addr)

	s.server = replicas[0]
	s.awaitListeners(2)
	s.awaitOpen()
	s.expectUndisturbed()
	s.succeed(last)
	s.expectTurns("old", "rival", "last")
}

// The old primary takes writes for some seconds more, and some sentinels still name it.
func TestReleaseJustAfterSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(*scene) (release func()){
		"run": func(s *scene) func() {
			s.hold(stubborn)
			return func() { s.succeed(s.holder) }
		},
		"release --token": func(s *scene) func() {
			s.do("acquire", lockName, longLease, "--token=owner")
			return func() { s.do("release", lockName, "--token=owner") }
		},
	} {
		parallel(t, name, func(t *testing.T) {
			s, group := sentinelScene(t)
			s.env = append(s.env, "RLOCK_CONNECT_TIMEOUT=5s") // the default, which bounds the release
			release := hold(s)
			promoted := group.BeginFailover()
			release()
			if must(promoted.Do("EXISTS", lockName).Int()) != 0 {
				t.Error("the new primary still has the lock")
			}
		})
	}
}
