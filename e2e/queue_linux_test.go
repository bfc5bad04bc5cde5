package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestWakeUpLost(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.hold(stubborn)
	deaf := redistest.NewProxy(t, s.server.Addr)
	deaf.DropMessages()
	s.rival = s.enqueue(s.via(deaf.URL()), "rival")
	s.awaitListeners(1)
	s.expectUndisturbed()
}

// The lock is handed to a waiter, who hears of it only when it has passed on to the rival.
func TestStaleGrantIsNotTrusted(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]func(*scene, *process, *redistest.Proxy){
		"waiter frozen": func(_ *scene, p *process, _ *redistest.Proxy) { send(syscall.SIGSTOP, p.Process) },
		"link silent":   func(_ *scene, _ *process, link *redistest.Proxy) { link.Silence(redistest.BothWays) },
		// The wake-up then agrees with the last reply in all but its age.
		"reply and wake-up late": func(s *scene, _ *process, link *redistest.Proxy) {
			request := link.HoldRequest(isScript)
			s.await("the waiter to ask again", request.Sprung)
			token := s.inspect().Waiters[0].Token
			entry := func() string {
				return must(s.server.Do("HGET", lockName+":rlock{"+lockName+"}:waiters", token).Text())
			}
			before := entry()
			link.Silence(redistest.ToClient)
			request.Release()
			// After the hand-over, this request would confirm it.
			s.await("the request to arrive", func() bool { return entry() != before })
		},
	} {
		parallel(t, name, func(t *testing.T) {
			s := newScene(t)
			s.hold(stubborn)
			link := redistest.NewProxy(t, s.server.Addr)
			late := s.enqueue(s.via(link.URL()), "late", "--connect-timeout=1h")
			s.queueRival()
			s.awaitListeners(2)
			delay(s, late, link)
			s.succeed(s.holder)
			s.expectTakeover()

			link.Heal()
			send(syscall.SIGCONT, late.Process)
			s.awaitQueued(late)
			s.awaitWork("rival")
			s.succeed(s.rival)
			s.succeed(late)
			s.expectTurns("old", "rival", "late")
		})
	}
}

// crowd puts five waiters ahead of the rival.
func crowd(t *testing.T) (s *scene, ahead []*process) {
	s = newScene(t)
	s.hold(stubborn)
	for range 5 {
		ahead = append(ahead, s.enqueue(s.site, "ahead"))
	}
	s.queueRival()
	s.awaitListeners(6)
	return s, ahead
}

func TestKilledWaitersCostNothing(t *testing.T) {
	t.Parallel()
	s, ahead := crowd(t)
	for _, p := range ahead {
		send(syscall.SIGKILL, p.Process)
	}
	s.awaitListeners(1)
	s.succeed(s.holder)
	s.expectHolder(s.rival) // by the release itself
	s.expectTakeover()
}

func TestFrozenWaitersCostOneLeaseInAll(t *testing.T) {
	t.Parallel()
	const waiterLease = 5 * time.Second
	s, ahead := crowd(t)
	for _, p := range ahead {
		send(syscall.SIGSTOP, p.Process)
	}
	s.succeed(s.holder)
	released := time.Now()
	s.expectTakeover()
	if wait := s.expectHolder(s.rival).Since.Sub(released); wait > 2*waiterLease {
		t.Errorf("the rival waited %v", wait)
	}
}
