package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const (
	lockName = "job"

	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76

	// No test outlasts longLease, so a lock that comes free under it was released.
	longLease  = "--ttl=1h"
	shortLease = "--ttl=5s"

	// stubborn is a job that claims success on SIGTERM, while its grandchild works on.
	stubborn = `trap 'exit 0' TERM; (worker old; :) & wait`
)

// A scene is one lock, a holder whose workers log "old", and a rival in the queue.
type scene struct {
	*testing.T
	site
	server        *redistest.Server
	link          *redistest.Proxy // between the holder and the server
	holder, rival *process
}

// newScene has a server of its own.
func newScene(t *testing.T) *scene {
	server := redistest.Start(t)
	server.WaitSettled()
	s := sceneWith(t, "RLOCK_REDIS="+server.URL())
	s.server, s.link = server, redistest.NewProxy(t, server.Addr)
	return s
}

func sceneWith(t *testing.T, env ...string) *scene {
	env = append(env, "RLOCK_CONNECT_TIMEOUT=30s") // all scenes start at once, perhaps on a busy machine
	s := &scene{T: t, site: site{dir: t.TempDir(), env: env}}
	s.stdout = must(os.OpenFile(s.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	t.Cleanup(func() { s.stdout.Close() })
	return s
}

func (s *scene) path(file string) string { return filepath.Join(s.dir, file) }

func (s *scene) await(what string, done func() bool) {
	s.Helper()
	redistest.Eventually(s, what, done)
}

// own ends p with the test.
func (s *scene) own(p *process) *process {
	s.Cleanup(func() {
		p.finish()
		_ = p.Process.Kill()
		if code := p.wait(); s.Failed() {
			s.Logf("%q: code %d\n%s", p.Args[1:], code, p.said())
		}
	})
	return p
}

// hold starts the holder and waits until it is at work.
func (s *scene) hold(script string, flags ...string) {
	s.Helper()
	s.holdAsUsual(script, append([]string{longLease, "--grace=300ms"}, flags...)...)
}

// holdAsUsual is hold with the default lease and grace.
func (s *scene) holdAsUsual(script string, flags ...string) {
	s.Helper()
	from := s.site
	if s.link != nil {
		from = s.via(s.link.URL())
	}
	s.holder = s.own(from.run(lockName, `echo $PPID >guardian; `+script, flags...))
	s.await("the holder to start", func() bool { return s.entries("old") > 0 || s.holder.hasExited() })
	if s.holder.hasExited() {
		s.expectExit(s.holder, 0) // its workers may have been left running
	}
	s.awaitWork("old")
}

func (s *scene) guardian() *os.Process {
	return must(os.FindProcess(must(strconv.Atoi(strings.TrimSpace(read(s.path("guardian")))))))
}

// enqueue starts a worker that waits for the lock.
func (s *scene) enqueue(from site, worker string, flags ...string) *process {
	s.Helper()
	p := s.own(from.run(lockName, "worker "+worker, append(flags, longLease, "--wait=forever")...))
	s.awaitQueued(p)
	return p
}

func (s *scene) queueRival() {
	s.Helper()
	s.rival = s.enqueue(s.site, "rival")
}

func (s *scene) awaitQueued(p *process) {
	s.Helper()
	s.await("a place in the queue", func() bool {
		s.expectAlive(p)
		return queued(s.inspect(), p)
	})
}

func queued(info lock.Info, p *process) bool {
	return slices.ContainsFunc(info.Waiters, func(w lock.Request) bool { return w.PID == p.Process.Pid })
}

// awaitListeners waits until that many waiters can be woken.
func (s *scene) awaitListeners(n int) {
	s.Helper()
	s.await("the waiters to subscribe", func() bool { return len(must(s.server.Do("PUBSUB", "CHANNELS").Slice())) == n })
}

// inspect returns nothing while the server is out of reach.
func (s *scene) inspect() (info lock.Info) {
	if output, err := s.rlock("inspect", lockName, "--json").Output(); err == nil {
		check(json.Unmarshal(output, &info))
	}
	return info
}

// expectHolder returns the grant of p, which must be the only one.
func (s *scene) expectHolder(p *process) lock.Holder {
	s.Helper()
	holders := s.inspect().Holders
	if len(holders) != 1 || holders[0].PID != p.Process.Pid {
		s.Fatalf("the holders are %+v, want pid %d", holders, p.Process.Pid)
	}
	return holders[0]
}

func (s *scene) awaitRenewals(n int) {
	s.Helper()
	for range n {
		last := s.expectHolder(s.holder).Renewed
		s.await("a renewal", func() bool {
			s.awaitWork("old") // which spaces out the calls
			return s.expectHolder(s.holder).Renewed.After(last)
		})
	}
}

// restart returns when the server grants locks again. The holder's connections die with the old one.
func (s *scene) restart(how func()) {
	how()
	s.link.Cut()
	s.server.WaitSettled()
}

// loadScripts comes before a trap, which would otherwise catch a mere NOSCRIPT.
func (s *scene) loadScripts() {
	s.Helper()
	s.do("run", "another", "--", "true")
}

// do runs a command of rlock's that must succeed.
func (s *scene) do(args ...string) {
	s.Helper()
	if output, err := s.rlock(args...).CombinedOutput(); err != nil {
		s.Fatalf("rlock %q: %v\n%s", args, err, output)
	}
}

func (s *scene) entries(worker string) int { return strings.Count(read(s.path("log")), worker+"\n") }

// awaitWork waits for enough new entries that any other live worker has made one too.
func (s *scene) awaitWork(worker string) {
	s.Helper()
	want := s.entries(worker) + 10
	s.await(fmt.Sprintf("%q to work", worker), func() bool { return s.entries(worker) >= want })
}

// expectTurns checks that these workers, and no others, have had one unbroken turn each.
func (s *scene) expectTurns(want ...string) {
	s.Helper()
	turns := slices.Compact(strings.Fields(strings.ReplaceAll(read(s.path("log")), " done", "")))
	if !slices.Equal(turns, want) {
		s.Fatalf("the turns were %q, want %q", turns[:min(len(turns), 8)], want)
	}
}

func (s *scene) expectAlive(p *process) {
	s.Helper()
	if p.hasExited() {
		s.Fatalf("%q has exited with %d", p.Args[1:], p.wait())
	}
}

func (s *scene) expectExit(p *process, want int) {
	s.Helper()
	s.await("rlock to exit", p.hasExited)
	if p.wait() != want {
		s.Fatalf("%q exited with %d, want %d", p.Args[1:], p.wait(), want)
	}
}

func (s *scene) expectSaid(p *process, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if !strings.Contains(p.said(), text) {
			s.Errorf("rlock said %q, want %q in it", p.said(), text)
		}
	}
}

// expectFile waits for a line in the file.
func (s *scene) expectFile(file, want string) {
	s.Helper()
	s.await("a line in "+file, func() bool { return strings.HasSuffix(read(s.path(file)), "\n") })
	if got := read(s.path(file)); got != want {
		s.Fatalf("%s has %q, want %q", file, got, want)
	}
}

// succeed lets a job end, which rlock must report as a success.
func (s *scene) succeed(p *process) {
	s.Helper()
	p.finish()
	s.expectExit(p, 0)
}

// expectTakeover waits for the rival to get in, by when the old job must have stopped.
func (s *scene) expectTakeover() {
	s.Helper()
	s.awaitWork("rival")
	s.expectTurns("old", "rival")
}

// handOverAbove lets both jobs end in turn, and checks that the rival's fence is above this one.
func (s *scene) handOverAbove(fence int64) {
	s.Helper()
	s.succeed(s.holder)
	s.expectTakeover()
	if next := s.expectHolder(s.rival).Fence; next <= fence {
		s.Errorf("fence %d came after %d", next, fence)
	}
	s.succeed(s.rival)
}

// expectStopped checks that the holder's job was stopped for good, and the rival's lock left alone.
func (s *scene) expectStopped(code int) {
	s.Helper()
	s.expectExit(s.holder, code)
	s.await("the old job to be gone", s.holder.workersGone)
	s.expectHolder(s.rival)
	s.succeed(s.rival)
	s.expectTurns("old", "rival")
}

// expectUndisturbed checks that the holder's job runs to its end, and only then the rival's.
func (s *scene) expectUndisturbed() {
	s.Helper()
	s.awaitRenewals(2)
	s.succeed(s.holder)
	if s.entries("old done") == 0 {
		s.Fatal("the job was cut short")
	}
	s.expectTakeover()
	s.succeed(s.rival)
}

func isScript(c redistest.Command) bool  { return c.Is("eval", "evalsha") && c[2] != "1" } // not the epoch marker's
func isRenewal(c redistest.Command) bool { return isScript(c) && c[2] == "2" }             // keys
func isRelease(c redistest.Command) bool { return isScript(c) && slices.Contains(c, "end") }

// parallel runs a subtest beside the others.
func parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}
