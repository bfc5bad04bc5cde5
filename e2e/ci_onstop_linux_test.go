package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// handOff runs a recipe whose docker and ssh hand the work to a process outside the job's tree.
func handOff(t *testing.T, text string) *scene {
	s := newScene(t)
	s.script(`echo $$ >daemon; until [ -e asked ]; do sleep 0.02; done; exec worker old`)
	const client = `case $2 in
		--rm | systemd-run) touch asked; exec sleep 600 ;;
		--force | systemctl) sleep 0.3; kill -KILL $(cat daemon); while kill -0 $(cat daemon) 2>/dev/null; do sleep 0.02; done ;;
	esac`
	s.install("docker", client)
	s.install("ssh", client)
	s.holder = s.script("export RLOCK_REDIS=" + s.link.URL() + "; exec " + text)
	s.awaitWork("old")
	s.rival = s.own(s.run(lockName, "worker rival", "--wait=forever"))
	return s
}

func TestOnStopEndsWorkOutsideTheJob(t *testing.T) {
	t.Parallel()
	docker, ssh := recipe("Work in a container"), recipe("Work on another host")
	for name, c := range map[string]struct {
		recipe, flags string
		stop          func(*scene)
		code          int
	}{
		"timeout":        {ssh, "--timeout 4s", func(*scene) {}, exitTimedOut},
		"signal":         {docker, longLease, func(s *scene) { send(syscall.SIGTERM, s.holder.Process) }, 143},
		"wrapper killed": {docker, longLease, func(s *scene) { send(syscall.SIGKILL, s.holder.Process) }, killed},
		"forced":         {ssh, longLease, func(s *scene) { s.do("release", lockName, "--force") }, exitLost},
		"cut off":        {docker, "--ttl 8s", func(s *scene) { s.link.Silence(redistest.BothWays) }, exitLost},
	} {
		parallel(t, name, func(t *testing.T) {
			s := handOff(t, strings.Replace(c.recipe, "--timeout 1h", c.flags, 1))
			c.stop(s)
			s.expectTakeover()
			s.expectExit(s.holder, c.code)
		})
	}
	parallel(t, "without it the work goes on", func(t *testing.T) {
		s := handOff(t, regexp.MustCompile(`--on-stop '.*'`).ReplaceAllString(docker, ""))
		send(syscall.SIGTERM, s.holder.Process)
		s.awaitWork("rival")
		s.awaitWork("old")
	})
}
