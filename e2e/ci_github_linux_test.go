package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A workflow is the steps of the documented recipe.
type workflow struct{ acquire, deploy, release string }

// onGitHub makes the scene a runner. edits are pairs of old and new text for the recipe.
func onGitHub(t *testing.T, edits ...string) (*scene, workflow) {
	s := newScene(t)
	s.env = append(s.env, "RUNNER_TEMP="+s.dir, "RUNNER_TRACKING_ID=github_1")
	s.install("deploy.sh", `echo $PPID >guardian; worker old; :`)
	steps := regexp.MustCompile(`run: (.*)`).FindAllStringSubmatch(strings.NewReplacer(edits...).Replace(recipe("GitHub Actions")), -1)
	return s, workflow{steps[0][1], steps[1][1], steps[len(steps)-1][1]}
}

// cancelStep sends GitHub's signals to a step's shell, with shorter pauses.
func cancelStep(step *process) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		send(sig, step.Process)
		select {
		case <-step.exited:
		case <-time.After(300 * time.Millisecond):
		}
	}
	step.wait()
}

// The recipe's TTL is longer than a test may wait, so a rival that gets in shows that the lock was released.
func TestGitHubCancels(t *testing.T) {
	t.Parallel()
	for form, edit := range map[string]*regexp.Regexp{"as documented": regexp.MustCompile(`^$`), "without exec": regexp.MustCompile(`^exec (.*)`)} {
		step := func(s *scene, text string) *process { return s.script(edit.ReplaceAllString(text, "$1; :")) }

		parallel(t, "while queueing, "+form, func(t *testing.T) {
			s, w := onGitHub(t)
			s.hold(stubborn)
			acquire := step(s, w.acquire)
			s.awaitSaid(acquire, "held by")
			s.queueRival()
			cancelStep(acquire)
			s.expectExit(s.script(w.release), 0)
			s.expectHolder(s.holder)
			s.succeed(s.holder)
			s.expectTakeover()
		})
		parallel(t, "in a step, "+form, func(t *testing.T) {
			s, w := onGitHub(t, "-- deploy.sh", "--grace 1s -- deploy.sh")
			s.expectExit(step(s, w.acquire), 0)
			deploy := step(s, w.deploy)
			s.awaitWork("old")
			s.queueRival()
			cancelStep(deploy)
			s.expectExit(s.script(w.release), 0)
			s.expectTakeover()
			s.await("the deploy to be gone", deploy.workersGone)
			s.expectTurns("old", "rival")
		})
	}
	parallel(t, "between steps", func(t *testing.T) {
		s, w := onGitHub(t)
		s.expectExit(s.script(w.acquire), 0)
		deploy := s.script(w.deploy)
		s.awaitWork("old")
		s.queueRival()
		s.succeed(deploy)
		s.awaitQueued(s.rival)
		s.expectExit(s.script(w.release), 0)
		s.expectTakeover()
	})
}

func TestRunnerVanishes(t *testing.T) {
	t.Parallel()
	s, w := onGitHub(t, "--ttl 5m", shortLease)
	s.expectExit(s.script(w.acquire), 0)
	deploy := s.script(w.deploy)
	s.awaitWork("old")
	s.queueRival()
	s.awaitLeaseOutlived()
	killTogether(deploy.Process, s.guardian())
	s.expectTakeover()
	s.expectExit(s.script(w.release), exitLost)
	s.expectHolder(s.rival)
}
