package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestInfoHiddenFromScripts(t *testing.T) {
	t.Parallel()
	parallel(t, "replicas confirm", func(t *testing.T) {
		server, front := redistest.StartHidingInfo(t)
		replica := redistest.Start(t)
		replica.Follow(server.Addr)
		server.WaitReplicas(1)
		s := sceneBehind(t, server, front)
		s.holdAsUsual(stubborn)
		s.queueRival()
		replica.Pause()
		s.expectRefusal(exitUnavailable, "0 of 1 required replicas", "run", neighbour, "--connect-timeout=5s", "--", "true")
		replica.Resume()
		s.expectUndisturbed()
	})
	parallel(t, "allkeys is refused", func(t *testing.T) {
		server, front := redistest.StartHidingInfo(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
		s := sceneBehind(t, server, front)
		s.expectRefusal(exitUnavailable, "allkeys-lru", "run", lockName, "--", "true")
		if output, err := s.rlock("doctor").CombinedOutput(); err == nil || !strings.Contains(string(output), "allkeys-lru") {
			t.Errorf("doctor: %v\n%s", err, output)
		}
	})
}

func TestClusterAnnouncesOtherAddresses(t *testing.T) {
	t.Parallel()
	holdAndPassOn := func(s *scene) {
		s.holdAsUsual(stubborn, shortLease)
		s.queueRival()
		s.outlastLease()
		s.expectUndisturbed()
	}
	parallel(t, "TLS by IP", func(t *testing.T) {
		cluster := redistest.StartTLSCluster(t)
		cluster.WaitSettled()
		seed := cluster.Nodes[(slices.Index(cluster.Nodes, cluster.Owner(lockName))+1)%3]
		s := sceneWith(t, "RLOCK_REDIS="+strings.Replace(seed.URL(), "127.0.0.1", "localhost", 1), "RLOCK_TLS_CA="+seed.TLS.CA)
		s.do("doctor")
		holdAndPassOn(s)
	})
	parallel(t, "its only node is mapped", func(t *testing.T) {
		s := proxiedScene(t, redistest.StartMappedNode(t))
		s.do("doctor")
		holdAndPassOn(s)
	})
	parallel(t, "the lock's node is mapped, and restarts its connections", func(t *testing.T) {
		cluster := redistest.StartCluster(t, 0)
		s := proxiedScene(t, cluster.Owner(lockName))
		cluster.MapPorts()
		s.expectReclaim(func() {
			s.server.Do("FLUSHDB")
			s.link.Cut()
		})
	})
}

func TestClockStepsBack(t *testing.T) {
	t.Parallel()
	s := proxiedScene(t, redistest.Start(t))
	s.holdAsUsual(stubborn)
	s.queueRival()
	fence := s.expectHolder(s.holder).Fence
	s.link.SetClock(redistest.Clock{Offset: -24 * time.Hour})
	s.expectExit(s.own(s.run(lockName, "worker impatient", "--wait=1s")), exitBusy)
	s.expectExit(s.own(s.run(neighbour, "true", "--wait=1s")), 0)

	s.await("a renewal by the new clock", func() bool { return time.Since(s.expectHolder(s.holder).Renewed) > time.Hour })
	s.awaitRenewals(1)
	s.handOverAbove(fence)
}

// No two processes get the lock within a millisecond. A coarser clock makes up for that.
func TestFencesGrowOnACoarseClock(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{time.Millisecond, time.Second} {
		parallel(t, step.String(), func(t *testing.T) {
			s := proxiedScene(t, redistest.Start(t))
			s.link.SetClock(redistest.Clock{Resolution: step})
			var last int64
			for range 10 {
				output := must(s.rlock("run", lockName, "--", "printenv", "RLOCK_FENCE").Output())
				fence := must(strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64))
				if fence <= last {
					t.Fatalf("fence %d came after %d", fence, last)
				}
				last = fence
			}
		})
	}
}

func TestRefusalNamesItsCause(t *testing.T) {
	t.Parallel()
	infoSays := func(lua string) func(*scene) {
		return func(s *scene) {
			s.link.Rewrite(func(c redistest.Command) redistest.Command {
				if c.Is("info") {
					return redistest.Command{"EVAL", "local info = redis.call('INFO') return " + lua, "0"}
				}
				return c
			})
		}
	}
	for name, c := range map[string]struct {
		prepare func(*scene)
		want    string
	}{
		"KeyDB's active replica":           {infoSays(`(info:gsub('role:master', 'role:active-replica'))`), "one primary"},
		"Redis Enterprise's active-active": {infoSays(`info .. 'crdt_config_version:1\r\n'`), "one primary"},
		"no WAIT": {want: "+wait", prepare: func(s *scene) {
			redistest.Start(s).Follow(s.server.Addr)
			s.server.WaitReplicas(1)
			s.server.Do("ACL", "SETUSER", "default", "-wait")
		}},
		"MISCONF": {want: "cannot write to its disk", prepare: func(s *scene) { s.server.FailToSave() }},
		"maxclients": {want: "its maxclients", prepare: func(s *scene) {
			check(s.server.Client().ConfigSet(s.Context(), "maxclients", "1").Err()) // its connection is that one
			s.env = append(s.env, "RLOCK_REDIS="+s.server.URL(), "RLOCK_CONNECT_TIMEOUT=5s")
		}},
	} {
		parallel(t, name, func(t *testing.T) {
			s := proxiedScene(t, redistest.Start(t))
			c.prepare(s)
			p := s.own(s.run(lockName, "worker job"))
			s.expectExit(p, exitUnavailable)
			s.expectSaid(p, c.want)
			s.expectTurns()
			if strings.Contains(p.said(), "CONFIG SET") {
				t.Error("a hosted server has no CONFIG SET")
			}
			if output, err := s.rlock("doctor").CombinedOutput(); err == nil {
				t.Errorf("doctor finds nothing wrong:\n%s", output)
			}
		})
	}
}
