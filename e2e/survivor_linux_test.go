package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// holdWithSurvivor starts a holder whose worker is another user's, as under sudo -u. It returns the worker's pid.
func (s *scene) holdWithSurvivor(flags ...string) (pid string) {
	s.Helper()
	if os.Getuid() != 0 {
		s.Skip("only root can start processes as two other users")
	}
	check(os.Chmod(binDir, 0o755))
	check(os.Chmod(filepath.Dir(s.dir), 0o755))
	check(os.Chmod(s.dir, 0o777))
	const job = `echo $PPID >guardian; setpriv --reuid=60002 worker old & echo $! >survivor; wait`
	cmd := s.via(s.link.URL()).rlock(slices.Concat([]string{"run", lockName, shortLease, "--grace=300ms"}, flags, []string{"-c", job})...)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 60001, Gid: 60001}
	cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SETUID}
	stderr := must(os.CreateTemp(s.dir, "stderr"))
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = s.stdout, stderr
	s.holder = s.own(start(cmd))
	s.holder.stderr = stderr.Name()
	s.awaitWork("old")
	return strings.TrimSpace(read(s.path("survivor")))
}

func (s *scene) awaitCover() {
	s.Helper()
	s.await("the survivor to be covered", func() bool {
		holders := s.inspect().Holders
		return len(holders) == 1 && len(holders[0].Survivors) > 0
	})
}

// expectSurvivorCovered checks that the lock is kept for as long as the survivor lives, and no longer.
func (s *scene) expectSurvivorCovered(code int) {
	s.Helper()
	s.awaitCover()
	s.awaitLeaseOutlived()
	s.holder.finish()
	s.expectTakeover()
	s.expectExit(s.holder, code)
}

func TestSurvivorKeepsTheLock(t *testing.T) {
	t.Parallel()
	refuseRelease := func(s *scene, pid, flags string) {
		release := s.script("rlock release job " + flags)
		s.expectExit(release, exitBusy)
		s.expectSaid(release, "pid "+pid+" on "+must(os.Hostname()), "sudo kill -KILL "+pid)
	}
	parallel(t, "forced", func(t *testing.T) {
		s := newScene(t)
		pid := s.holdWithSurvivor()
		s.queueRival()
		refuseRelease(s, pid, "--force")
		s.expectSurvivorCovered(exitLost)
		s.expectSaid(s.holder, "cannot kill pid "+pid)
	})
	parallel(t, "wrapper killed", func(t *testing.T) {
		s := newScene(t)
		s.holdWithSurvivor()
		s.queueRival()
		send(syscall.SIGKILL, s.holder.Process)
		s.expectSurvivorCovered(killed)
	})
	parallel(t, "timeout", func(t *testing.T) {
		s := newScene(t)
		s.holdWithSurvivor("--timeout=4s")
		s.queueRival()
		s.expectSurvivorCovered(exitTimedOut)
	})
	parallel(t, "given up in an outage", func(t *testing.T) {
		s := newScene(t)
		s.holdWithSurvivor()
		s.link.Silence(redistest.BothWays)
		s.await("the lease to lapse", func() bool { return len(s.inspect().Holders) == 0 })
		s.link.Heal()
		s.awaitCover()
		s.queueRival()
		s.expectSurvivorCovered(exitLost)
	})
	for name, c := range map[string]struct {
		stop func(s *scene, pid string)
		code int
	}{
		"step forced":   {func(s *scene, pid string) { refuseRelease(s, pid, "--force") }, exitLost},
		"step released": {func(s *scene, pid string) { refuseRelease(s, pid, "--token mine") }, exitLost},
		"step killed, then released": {func(s *scene, pid string) {
			send(syscall.SIGKILL, s.holder.Process)
			refuseRelease(s, pid, "--token mine")
		}, killed},
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.do("acquire", lockName, longLease, "--token=mine")
			pid := s.holdWithSurvivor("--token=mine")
			s.queueRival()
			c.stop(s, pid)
			s.expectSurvivorCovered(c.code)
		})
	}
}
