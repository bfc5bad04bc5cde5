package cmd

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// silenceTime is how long Redis may say nothing before we mention it. A busy machine can take a second by itself.
const silenceTime = 2 * time.Second

// trouble is the latest thing that has delayed a call to Redis.
type trouble struct {
	mu      sync.Mutex
	err     error
	at      time.Time
	holding bool   // a job is running
	warned  string // what it was last warned of
}

// hearTrouble warns at once of a danger to a running job. Anything else is only told to someone who is kept waiting.
func (s *session) hearTrouble(err error) {
	t := &s.trouble
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err, t.at = err, time.Now()
	if t.holding && errors.Is(err, lock.ErrUnconfirmed) && err.Error() != t.warned {
		t.warned = err.Error()
		// In the background, so that a stderr that nobody reads cannot cost the lease.
		go s.Complain(fmt.Errorf("the lock is in danger on %s: %w; if no renewal is confirmed, the job is stopped before its lease ends", s.serverNames(), err))
	}
}

func (t *trouble) setHolding(holding bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holding = holding
}

// since returns the trouble that was heard after a moment, or nil.
func (t *trouble) since(moment time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.at.After(moment) {
		return t.err
	}
	return nil
}

// obstacle says what has kept Redis from serving us since a moment, or "" if that is not worth a word yet.
// The two seconds of a new epoch are normal, and so are kept out of logs and cron's mail.
func (s *session) obstacle(since time.Time) string {
	switch err := s.trouble.since(since); {
	case errors.Is(err, lock.ErrStarting) && !ui.IsScreen(s.Stderr):
		return ""
	case err != nil:
		return s.serverNames() + ": " + fault.WithoutEcho(err)
	case time.Since(since) >= silenceTime:
		return s.serverNames() + " has not answered"
	}
	return ""
}

// patiently makes a call, and says what it is waiting for if that takes long. usual is the reason if Redis is not.
func (s *session) patiently(doing, usual string, call func() error) error {
	began, line, done := time.Now(), s.NewProgress(), make(chan error, 1)
	go func() { done <- call() }()
	for {
		select {
		case err := <-done:
			line.End("")
			return err
		case <-time.After(time.Second):
		}
		why := usual
		if usual == "" || s.trouble.since(time.Now().Add(-time.Second)) != nil {
			why = s.obstacle(began)
		}
		if why != "" {
			line.Show(why, doing+"; "+why)
		}
	}
}
