package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestJobRidesOut(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*scene){
		"silent link": func(s *scene) {
			s.link.Silence(redistest.BothWays)
			s.awaitFailedRenewal()
			s.link.Heal()
		},
		"cut link": func(s *scene) { s.link.Cut() },
		"paused server": func(s *scene) {
			s.server.Pause()
			s.awaitFailedRenewal()
			s.server.Resume()
		},
		"empty restart": func(s *scene) { s.restart(s.server.Restart) },
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.hold(stubborn, "--ttl=30s")
			s.queueRival()
			fault(s)
			s.expectUndisturbed()
		})
	}
}

// awaitFailedRenewal waits until the holder has given up on a connection.
func (s *scene) awaitFailedRenewal() {
	s.link.ResetStats()
	s.await("the holder to connect again", func() bool { return s.link.Stats().Connections > 0 })
}

func TestRestartBringsBackAnEarlierHolder(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.do("acquire", lockName, longLease, "--token=earlier")
	s.server.Save()
	s.do("release", lockName, "--token=earlier")
	s.hold(stubborn)
	s.queueRival()
	s.restart(s.server.RestartFromSnapshot)
	s.expectUndisturbed()
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	for call, match := range map[string]func(redistest.Command) bool{"acquire": isScript, "renewal": isRenewal, "release": isRelease} {
		for how, lose := range map[string]func(*redistest.Proxy, func(redistest.Command) bool) *redistest.Trap{
			"in silence": (*redistest.Proxy).DropReply, "with its connection": (*redistest.Proxy).CutAtReply,
		} {
			parallel(t, call+" "+how, func(t *testing.T) {
				s := newScene(t)
				s.loadScripts()
				trap := lose(s.link, match)
				s.hold(stubborn, "--connect-timeout=15s") // half of which it waits for a reply
				s.queueRival()
				s.expectUndisturbed()
				if !trap.Sprung() {
					t.Error("no reply was lost")
				}
			})
		}
	}
}

func TestSignalArrivesOnceAndTheLockIsKept(t *testing.T) {
	t.Parallel()
	for name, sig := range map[string]syscall.Signal{
		"TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT,
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.hold(`trap 'echo ` + name + ` >>signals' ` + name + `; worker old & until wait; do :; done`)
			s.queueRival()
			send(sig, s.holder.Process)
			s.expectUndisturbed() // far longer than the grace period
			s.expectFile("signals", name+"\n")
		})
	}
}

func TestFullServer(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hold(stubborn)
	s.server.Do("CONFIG", "SET", "maxmemory", "1")
	s.awaitRenewals(2)
	s.succeed(s.holder)
	s.server.Do("CONFIG", "SET", "maxmemory", "0")
	s.do("run", lockName, "--", "true")
}

func TestBackgroundWorkerKeepsTheLock(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hold(`(worker old &)`)
	s.queueRival()
	s.expectUndisturbed()
	s.expectSaid(s.holder, "waiting for 1 background worker")
}

func TestWhatIsLeftRunning(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		job   string
		flags []string
	}{
		"daemon":          {job: `setsid worker old &`},
		"--leave-running": {job: `worker old &`, flags: []string{"--leave-running"}},
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.hold(c.job, c.flags...)
			s.expectExit(s.holder, 0)
			s.do("run", lockName, "--", "true")
			s.awaitWork("old")
		})
	}
}

// A container may have no init to reap them.
func TestRunLeavesNoOrphans(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	reaper := fmt.Sprintf(`syscall(%d, %d, 1) == 0 or die; system @ARGV; exit(wait != -1)`, unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER)
	for _, args := range [][]string{{lockName, "--", "true"}, {"--help"}, {"--no-such-flag"}} {
		if err := s.command("perl", append([]string{"-e", reaper, "rlock", "run"}, args...)...).Run(); err != nil {
			t.Errorf("run %v left a process behind: %v", args, err)
		}
	}
}

// The holder may reclaim its lock or be stopped.
func TestLocalServerKilled(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "home")
	s := sceneWith(t, "RLOCK_LOCAL=true", "RLOCK_LOCAL_DIR="+home)
	t.Cleanup(func() { killLocalServer(home) })
	s.hold(stubborn)
	s.queueRival()
	if !killLocalServer(home) {
		t.Fatal("no local server is running")
	}
	s.do("run", "another", "--wait=1m", "--", "true") // so the new server grants locks
	s.holder.finish()
	s.expectTakeover()
	if s.entries("old done") == 0 {
		s.expectExit(s.holder, exitLost)
	}
	s.succeed(s.rival)
}

func killLocalServer(home string) bool {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(home, "socket")})
	if err != nil {
		return false
	}
	defer conn.Close()
	socket := must(conn.File())
	defer socket.Close()
	peer := must(unix.GetsockoptUcred(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED))
	return send(syscall.SIGKILL, must(os.FindProcess(int(peer.Pid))))
}
