package e2e

import (
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestClosedPortIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, name := range []string{"step", "extend", "release", "force"} {
		s.do("acquire", name, longLease, "--token=mine")
	}
	reopen := s.server.ClosePort()
	var calls []*process
	for _, call := range []string{
		"run once -- true",
		"run turn --schedule @daily -- true",
		"run waits --wait 10m --connect-timeout 0.5 -- true",
		"run step --token mine -- true",
		"acquire acquire --ttl 1h",
		"acquire acquire-waits --ttl 1h --wait 10m --connect-timeout 0.5",
		"extend extend --token mine",
		"release release --token mine",
		"release never-held --token-file missing",
		"release force --force",
	} {
		calls = append(calls, s.script("exec rlock "+call))
	}
	for _, p := range calls {
		s.awaitSaid(p, "refused")
	}
	reopen()
	for _, p := range calls {
		s.expectExit(p, 0)
	}
}

func TestWrongPasswordIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	s := sceneWith(t, "RLOCK_REDIS="+redistest.Start(t, "--requirepass", "right").Addr, "RLOCK_PASSWORD=wrong")
	for _, call := range []string{
		"run job -c true", "run job --wait forever -c true", "acquire job --ttl 1h --wait forever",
		"extend job --token mine", "release job --token mine", "release job --token-file missing", "release job --force",
	} {
		s.expectExit(s.script("exec rlock "+call+" --connect-timeout 1h"), exitUnavailable)
	}
}

func TestStallAsTheJobEnds(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	turn := []string{"--schedule=@yearly", "--retry-failed"}
	s.hold("worker old", append(turn, "--connect-timeout=2s", "--wait=1m")...)
	again := s.enqueue(s.site, "again", turn...)
	s.queueRival()

	// The release is lost whole, more than once, so only a new attempt can succeed.
	first := s.link.HoldRequest(isRelease)
	s.holder.finish()
	s.await("the release", first.Sprung)
	s.link.Silence(redistest.BothWays)
	s.awaitSaid(s.holder, "still releasing")
	s.expectExit(s.script("rlock run other --connect-timeout 3s --redis "+s.link.URL()+" -- true"), exitUnavailable) // which outlasts the holder's
	s.link.Heal()

	s.expectExit(s.holder, 0)
	s.expectExit(again, 0)
	s.expectTakeover()
}
