package e2e

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// The hosted_ files put rlock on the Redis that people have: shared, proxied, restricted and failing over.

// neighbour is another lock on the same Cluster node as lockName.
const neighbour = "{" + lockName + "}2"

// proxiedScene has everyone reach the server through one proxy, which stands for its name or its load balancer.
func proxiedScene(t *testing.T, server *redistest.Server) *scene {
	return sceneBehind(t, server, redistest.NewProxy(t, server.Addr))
}

func sceneBehind(t *testing.T, server *redistest.Server, front *redistest.Proxy) *scene {
	server.WaitSettled()
	s := sceneWith(t, "RLOCK_REDIS="+front.URL())
	s.server, s.link = server, front
	return s
}

// arrive starts a worker that asks for the lock, and does not wait to see it in the queue.
func (s *scene) arrive(from site, worker string) *process {
	return s.own(from.run(lockName, "worker "+worker, "--wait=forever"))
}

// awaitOpen returns once the server grants locks, by when the holder must have reclaimed its own.
func (s *scene) awaitOpen() {
	s.Helper()
	s.do("run", neighbour, "--wait=1m", "--", "true")
}

func (s *scene) awaitSaid(p *process, text string) {
	s.Helper()
	s.await("rlock to say "+text, func() bool {
		s.expectAlive(p)
		return strings.Contains(p.said(), text)
	})
}

func (s *scene) awaitHolder(p *process) {
	s.Helper()
	s.await("the lock to change hands", func() bool {
		s.expectAlive(p)
		holders := s.inspect().Holders
		return len(holders) == 1 && holders[0].PID == p.Process.Pid
	})
}

// expectRefusal runs a command of rlock's that must exit with this code and say this.
func (s *scene) expectRefusal(code int, text string, args ...string) {
	s.Helper()
	output, err := s.rlock(args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != code || !strings.Contains(string(output), text) {
		s.Fatalf("rlock %q: %v, want exit %d and %q in:\n%s", args, err, code, text, output)
	}
}
