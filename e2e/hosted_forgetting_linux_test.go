package e2e

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
)

// expectReclaim has a rival arrive just as the server has forgotten the holder.
func (s *scene) expectReclaim(forget func()) {
	s.Helper()
	s.holdAsUsual(stubborn)
	forget()
	s.rival = s.arrive(s.site, "rival")
	s.awaitOpen()
	s.expectUndisturbed()
}

func flush(servers ...*redistest.Server) func() {
	return func() {
		for _, server := range servers {
			server.Do("FLUSHDB")
		}
	}
}

func TestFlush(t *testing.T) {
	t.Parallel()
	parallel(t, "standalone", func(t *testing.T) {
		s := newScene(t)
		s.expectReclaim(flush(s.server))
	})
	parallel(t, "replicated", func(t *testing.T) {
		s, _ := replicatedScene(t, 1)
		s.expectReclaim(flush(s.server))
	})
	parallel(t, "Sentinel", func(t *testing.T) {
		s, group := sentinelScene(t)
		s.expectReclaim(flush(group.Primary()))
	})
	parallel(t, "Cluster", func(t *testing.T) {
		s, cluster := clusterScene(t, 0)
		s.expectReclaim(flush(cluster.Nodes...))
	})
	for name, flushed := range map[string]int{"most of a quorum": 2, "a whole quorum": 3} {
		parallel(t, name, func(t *testing.T) {
			servers := redistest.Servers{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
			servers.WaitSettled()
			s := sceneWith(t, "RLOCK_QUORUM=true", "RLOCK_REDIS="+servers[0].URL()+" "+servers[1].URL()+" "+servers[2].URL())
			s.expectReclaim(flush(servers[:flushed]...))
		})
	}
	parallel(t, "local", func(t *testing.T) {
		home := filepath.Join(t.TempDir(), "home")
		s := sceneWith(t, "RLOCK_LOCAL=true", "RLOCK_LOCAL_DIR="+home)
		t.Cleanup(func() { killLocalServer(home) })
		s.expectReclaim(func() {
			client := redis.NewClient(&redis.Options{Network: "unix", Addr: filepath.Join(home, "socket"), Protocol: 2})
			defer client.Close()
			check(client.FlushDB(t.Context()).Err())
		})
	})
}

// infoDenied are the arguments of a server that tells nobody its run_id.
var infoDenied = strings.Fields("--user default on nopass ~* &* +@all -info")

// Each snapshot has an epoch marker, and lacks the holder.
func TestRestart(t *testing.T) {
	t.Parallel()
	parallel(t, "slow load", func(t *testing.T) {
		// 100 keys of 50 ms each. The server answers LOADING after every 2 MB.
		s := proxiedScene(t, redistest.Start(t, "--key-load-delay", "50000", "--rdbcompression", "no"))
		for i := range 100 {
			s.server.Do("SET", i, strings.Repeat("x", 100<<10))
		}
		s.server.Save()
		s.expectReclaim(s.server.RestartFromSnapshot)
	})
	parallel(t, "late proxy", func(t *testing.T) {
		s := proxiedScene(t, redistest.Start(t))
		s.expectReclaim(func() {
			s.link.KeepOut(5 * time.Second)
			s.server.Restart()
		})
	})
	parallel(t, "INFO denied", func(t *testing.T) {
		s := proxiedScene(t, redistest.Start(t, infoDenied...))
		s.expectReclaim(s.server.Restart)
	})
	parallel(t, "INFO denied, from a snapshot", func(t *testing.T) {
		s := proxiedScene(t, redistest.Start(t, infoDenied...))
		s.server.Save()
		s.expectReclaim(s.server.RestartFromSnapshot)
	})
	parallel(t, "INFO hidden from scripts, from a snapshot", func(t *testing.T) {
		server, front := redistest.StartHidingInfo(t)
		s := sceneBehind(t, server, front)
		server.Save()
		s.expectReclaim(server.RestartFromSnapshot)
	})
}

// keepClosed begins an epoch that grants nothing until open is called, so that a test need not race its two seconds.
func (s *scene) keepClosed() (open func()) {
	key := protocol.EpochKey("", 0)
	update := protocol.EpochUpdate{RunID: s.server.Info("run_id"), Forgot: true, Window: time.Hour}
	marker := must(s.server.Do(append([]any{"EVAL", protocol.EpochScript(0, key).Source(), 1, key}, update.Args()...)...).Text())
	opens := protocol.ParseEpoch(marker).Opens
	return func() {
		s.server.Do("SET", key, strings.Replace(marker, fmt.Sprint(opens), fmt.Sprint(time.Now().UnixMilli()), 1))
	}
}

// A caller that got the forgotten lock gives up, and so hands it to the rival before the holder is back.
func TestHandOverOnAServerThatHasForgotten(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*redistest.Server){
		"flush":   func(server *redistest.Server) { server.Do("FLUSHDB") },
		"restart": (*redistest.Server).Restart,
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.holdAsUsual(stubborn)
			s.link.Silence(redistest.BothWays)
			forget(s.server)
			open := s.keepClosed()
			first := s.arrive(s.site, "first")
			s.awaitHolder(first)
			s.queueRival()
			s.await("the rival to be wakeable", func() bool {
				return strings.Contains(fmt.Sprint(s.server.Do("HVALS", protocol.KeysOf(lockName).Waiters).Val()), "rlock:")
			})
			send(syscall.SIGTERM, first.Process)
			s.awaitHolder(s.rival)
			s.awaitWork("old")

			s.link.Cut()
			s.link.Heal()
			s.awaitHolder(s.holder)
			open()
			s.expectUndisturbed()
		})
	}
}

// The turn seems taken, but by a caller that never gets to start.
func TestSkippedTurnOnAServerThatHasForgotten(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	open := s.keepClosed()
	first := s.own(s.run(lockName, "worker first", "--once-per=1mo"))
	s.awaitHolder(first)
	s.link.ResetStats()
	second := s.own(s.via(s.link.URL()).run(lockName, "worker second", "--once-per=1mo"))
	s.await("the second caller to ask again and again", func() bool {
		s.expectAlive(second)
		return s.link.Stats().RoundTrips > 4
	})
	send(syscall.SIGTERM, first.Process)
	s.await("the first caller to leave", first.hasExited)
	open()
	s.awaitWork("second")
	s.succeed(second)
	s.expectTurns("second")
}

func TestFlushBetweenHandOverAndStart(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.holdAsUsual(stubborn)
	link := redistest.NewProxy(t, s.server.Addr)
	next := s.enqueue(s.via(link.URL()), "next")
	s.awaitListeners(1)
	link.Silence(redistest.ToClient)
	s.succeed(s.holder)
	s.server.Do("FLUSHDB")
	open := s.keepClosed()
	s.rival = s.arrive(s.site, "rival")
	s.awaitHolder(s.rival)

	// Either it starts on the wake-up and reclaims, or it finds the wake-up too old and queues.
	link.Heal()
	s.await("the next in line to start or to queue", func() bool { return s.entries("next") > 0 || queued(s.inspect(), next) })
	turns, order := []string{"old", "rival", "next"}, []*process{s.rival, next}
	if s.entries("next") > 0 {
		s.awaitHolder(next)
		slices.Reverse(turns[1:])
		slices.Reverse(order)
	}
	open()
	for i, p := range order {
		s.awaitWork(turns[i+1])
		s.succeed(p)
	}
	s.expectTurns(turns...)
}

func TestEviction(t *testing.T) {
	t.Parallel()
	args := func(policy string) []string { return []string{"--maxmemory", "8mb", "--maxmemory-policy", policy} }
	for name, start := range map[string]func(*testing.T) *scene{
		"volatile-lru": func(t *testing.T) *scene { return proxiedScene(t, redistest.Start(t, args("volatile-lru")...)) },
		"volatile-ttl": func(t *testing.T) *scene { return proxiedScene(t, redistest.Start(t, args("volatile-ttl")...)) },
		"INFO denied": func(t *testing.T) *scene {
			return proxiedScene(t, redistest.Start(t, slices.Concat(args("volatile-ttl"), infoDenied)...))
		},
		"INFO hidden from scripts": func(t *testing.T) *scene {
			server, front := redistest.StartHidingInfo(t, args("volatile-ttl")...)
			return sceneBehind(t, server, front)
		},
	} {
		parallel(t, name, func(t *testing.T) {
			s := start(t)
			nightly := []string{"run", "nightly", "--once-per=1mo", "--", "sh", "-c", "echo ran >>nightly"}
			s.do(nightly...)
			s.do("acquire", "detached", longLease, "--token=owner")
			s.holdAsUsual(stubborn)
			s.queueRival()

			s.fillUntilEvicted("detached", lockName)
			s.expectRefusal(exitBusy, "", "run", "detached", "--", "true")
			s.expectRefusal(exitBusy, "", "run", lockName, "--", "true")
			s.do(nightly...)
			s.expectFile("nightly", "ran\n")
			s.do("release", "detached", "--token=owner")
			s.expectUndisturbed()
		})
	}
}

// fillUntilEvicted caches data, which expires later than any lock, until each key has been evicted once.
func (s *scene) fillUntilEvicted(keys ...string) {
	client, value := s.server.Client(), strings.Repeat("x", 32<<10)
	s.await("the server to evict the locks' keys", func() bool {
		for range 100 {
			check(client.Set(s.Context(), rand.Text(), value, 365*24*time.Hour).Err())
			keys = slices.DeleteFunc(keys, func(key string) bool { return client.Exists(s.Context(), key).Val() == 0 })
		}
		return len(keys) == 0
	})
}
