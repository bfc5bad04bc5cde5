package e2e

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestJobIsStoppedBeforeTheRivalStarts(t *testing.T) {
	t.Parallel()
	// These workers leave the job's process group.
	const scattered = `setsid worker old & timeout 1h worker old & ` + stubborn
	killWrapper := func(s *scene) { send(syscall.SIGKILL, s.holder.Process) }
	silence := func(way redistest.Direction) func(*scene) { return func(s *scene) { s.link.Silence(way) } }

	for name, c := range map[string]struct {
		job, lease string
		fault      func(*scene)
		code       int
		says       string
	}{
		"wrapper killed":                  {fault: killWrapper, code: killed},
		"wrapper killed, workers scatter": {job: scattered, fault: killWrapper, code: killed},
		"guardian killed": {
			job: scattered, fault: func(s *scene) { send(syscall.SIGKILL, s.guardian()) }, says: "the guardian process died",
		},
		"both killed": {
			lease: shortLease, fault: func(s *scene) { killTogether(s.holder.Process, s.guardian()) }, code: killed,
		},
		"wrapper frozen": {
			job: scattered, lease: shortLease, fault: func(s *scene) { send(syscall.SIGSTOP, s.holder.Process) },
		},
		"both frozen": {
			lease: shortLease, fault: func(s *scene) { send(syscall.SIGSTOP, s.holder.Process, s.guardian()) },
		},
		"link silent":               {job: scattered, lease: shortLease, fault: silence(redistest.BothWays), says: "was lost"},
		"link silent to the server": {lease: shortLease, fault: silence(redistest.ToServer), says: "was lost"},
		"link silent to the holder": {lease: shortLease, fault: silence(redistest.ToClient), says: "was lost"},
		"key deleted":               {fault: func(s *scene) { s.server.Do("DEL", lockName) }, says: "deleted"},
		"released with its token": {
			fault: func(s *scene) { s.do("release", lockName, "--token", s.expectHolder(s.holder).Token) }, says: "revoked by",
		},
		"SIGTERM ends the shell, not its worker": {
			job: `(worker old; :) & wait`, fault: func(s *scene) { send(syscall.SIGTERM, s.holder.Process) }, code: 128 + int(syscall.SIGTERM),
		},
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.hold(cmp.Or(c.job, stubborn), cmp.Or(c.lease, longLease))
			s.queueRival()
			c.fault(s)
			s.expectTakeover()
			send(syscall.SIGCONT, s.holder.Process)
			s.link.Heal() // what was held back now reaches a lock that is the rival's
			s.expectStopped(cmp.Or(c.code, exitLost))
			s.expectSaid(s.holder, c.says)
		})
	}
}

func TestForcedHolderHearsWhoAndWhy(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hold(stubborn)
	s.queueRival()
	force := s.rlock("release", lockName, "--force", "--reason", "hung on a dead mount")
	check(force.Run())
	entries := s.entries("old")
	s.expectTakeover()
	s.expectStopped(exitLost)
	s.expectSaid(s.holder, must(os.Hostname()), fmt.Sprint(force.Process.Pid), "hung on a dead mount")
	if s.entries("old") != entries {
		t.Error("release returned before the job had stopped")
	}
}

func TestRestartWhileARevokedJobCleansUp(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hold(`trap 'echo >told' TERM; worker old & until wait; do :; done`, "--grace=10m")
	s.server.Do("DEL", lockName)
	s.expectFile("told", "\n")
	s.restart(s.server.Restart)
	s.expectHolder(s.holder)
	s.queueRival()
	s.holder.finish()
	s.expectExit(s.holder, exitLost)
	s.expectTakeover()
}

// The job is likely to end before a renewal can bring the news.
func TestLossJustBeforeTheEndIsNoSuccess(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hold(stubborn)
	s.server.Do("DEL", lockName)
	s.holder.finish()
	s.expectExit(s.holder, exitLost)
}

func TestWrapperKilledWhileStarting(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// Later and later, until three kills have come after the job's start.
	for delay, started := 100*time.Microsecond, 0; started < 3; delay += delay / 4 {
		check(s.stdout.Truncate(0))
		s.holder = s.own(s.run(lockName, stubborn, longLease))
		time.Sleep(delay)
		send(syscall.SIGKILL, s.holder.Process)
		s.expectExit(s.holder, killed)

		s.rival = s.own(s.run(lockName, "worker rival", "--wait=forever"))
		s.await("the rival to start", func() bool { return s.entries("rival") > 0 })
		s.await("the old job to be gone", s.holder.workersGone)
		s.succeed(s.rival)
		if s.entries("old") > 0 {
			started++
			s.expectTurns("old", "rival")
		}
	}
}

func TestWrapperKilledDuringItsRelease(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	trap := s.link.HoldRequest(isRelease)
	s.holder = s.own(s.via(s.link.URL()).run(lockName, "true", longLease, "--connect-timeout=1h"))
	s.await("the release to be stuck", trap.Sprung)
	s.queueRival()
	send(syscall.SIGKILL, s.holder.Process)
	s.awaitWork("rival")
	s.expectTurns("rival")
}

func TestWrapperKilledBeforeItHearsOfItsGrant(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.loadScripts()
	trap := s.link.DropReply(isScript)
	s.holder = s.own(s.via(s.link.URL()).run(lockName, stubborn, longLease, "--connect-timeout=1h"))
	s.await("the reply to be lost", trap.Sprung)
	s.queueRival()
	send(syscall.SIGKILL, s.holder.Process)
	s.awaitWork("rival")
	s.expectTurns("rival")
}
