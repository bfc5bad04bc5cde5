package e2e

import (
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// keep begins a script that holds the lock through a keeper.
func keep(flags string) string { return `token=$(rlock acquire job --while $$ ` + flags + `); ` }

// awaitLeaseOutlived waits until the holder has had the lock for longer than its lease from now.
func (s *scene) awaitLeaseOutlived() {
	s.Helper()
	first := s.inspect().Holders[0]
	s.await("the lease to be outlived", func() bool {
		s.awaitWork("old")
		now := s.inspect()
		if len(now.Holders) != 1 || now.Holders[0].Token != first.Token {
			s.Fatalf("the holders are %+v", now.Holders)
		}
		return time.Now().After(first.Expires)
	})
}

func TestKeeper(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"standalone", "local", "quorum"} {
		parallel(t, "release stops nobody, "+backend, func(t *testing.T) {
			s := backends[backend](t)
			script := s.script(keep(longLease) + `worker old; rlock release job --token $token; until [ -e end ]; do sleep 0.05; done`)
			s.awaitWork("old")
			s.startRival()
			script.finish()
			s.expectTakeover()
			s.expectExit(s.script("touch end"), 0)
			s.expectExit(script, 0)
		})
		parallel(t, "the lock ends with the last process, "+backend, func(t *testing.T) {
			s := backends[backend](t)
			script := s.script(keep(longLease) + `worker old & until [ -e end ]; do sleep 0.05; done`)
			s.awaitWork("old")
			s.startRival()
			s.expectExit(s.script("touch end"), 0)
			s.expectExit(script, 0)
			s.awaitWork("old")
			s.awaitWork("old")
			script.finish()
			s.expectTakeover()
		})
		parallel(t, "force stops the script, "+backend, func(t *testing.T) {
			s := backends[backend](t)
			script := s.script(keep(shortLease) + `worker old; echo after`)
			s.awaitWork("old")
			s.startRival()
			s.do("release", lockName, "--force")
			s.expectTakeover()
			s.expectExit(script, 143)
		})
	}
	parallel(t, "cut off", func(t *testing.T) {
		s := newScene(t)
		script := s.script(keep(shortLease+" --redis "+s.link.URL()) + `worker old; echo after`)
		s.awaitWork("old")
		s.queueRival()
		s.link.Silence(redistest.BothWays)
		s.expectTakeover()
		s.expectExit(script, 143)
	})
}

func TestAttachedLockSurvivesRestart(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]string{
		"step":   `token=$(rlock acquire job --ttl 8s); rlock run job --token $token -- worker old; `,
		"keeper": keep("--ttl 8s") + `worker old; `,
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			script := s.script(work + `rlock release job --token $token`)
			s.awaitWork("old")
			s.queueRival()
			s.restart(s.server.Restart)
			s.awaitQueued(s.rival)
			s.awaitLeaseOutlived()
			s.succeed(script)
			s.expectTakeover()
		})
	}
}
