package lock

import (
	"context"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

const (
	replicaPatience = 500 * time.Millisecond
	surveyLife      = time.Second
)

// survey is what a node last said of its replicas and memory. Asking costs as
// much as the rest of a grant, so a busy client asks once a second.
type survey struct {
	runID    string
	replicas int
	evicts   bool
	expires  clock.Time
}

// floor is how many replicas a lease has needed on one primary. It never falls there:
// a primary whose replicas have gone may have been replaced by one of them.
type floor struct {
	runID    string
	replicas int
}

func (f floor) after(r reply) floor {
	if f.runID != r.runID {
		f = floor{runID: r.runID}
	}
	f.replicas = max(f.replicas, min(r.replicas, 1))
	return f
}

// surveyed names the server that need not repeat its survey, if there is one.
func (s *server) surveyed(n *node) string {
	known := n.survey.Load()
	if known == nil || clock.Until(known.expires) < 0 || known.evicts && !s.config.AllowEviction {
		return "none"
	}
	return known.runID
}

// noteSurvey remembers the survey in a reply, or completes a reply that has none.
func (s *server) noteSurvey(n *node, r *reply) {
	if r.replicas < 0 {
		r.replicas = n.survey.Load().replicas
		return
	}
	n.survey.Store(&survey{runID: r.runID, replicas: r.replicas, evicts: r.policy != "", expires: r.sent.Add(surveyLife)})
}

// replicasNeeded returns how many replicas must confirm, given a lease's floor.
func (s *server) replicasNeeded(f floor) int {
	if s.config.Replicas != 0 {
		return max(s.config.Replicas, 0)
	}
	return f.replicas
}

// replicasToAsk is replicasNeeded before the fact. It never waits for replicas that are not there.
func (s *server) replicasToAsk(n *node, f floor) int {
	known := n.survey.Load()
	if known == nil || s.config.Replicas != 0 {
		return s.replicasNeeded(f)
	}
	return min(known.replicas, 1)
}

// standsAlone reports whether a grant holds without a word from replicas or sentinels.
func (s *server) standsAlone(f floor) bool {
	return s.config.Replicas == NoReplicas || s.replicasNeeded(f) == 0 && s.config.Witness == nil
}

// confirm returns an error unless a grant or renewal will survive a failover.
func (s *server) confirm(ctx context.Context, r reply, f floor) error {
	f = f.after(r)
	needed := s.replicasNeeded(f)
	if s.standsAlone(f) || needed > 0 && r.acks >= needed {
		return nil
	}
	// The witness is asked in any case: that is how a connection to an old primary gets dropped.
	if s.config.Witness != nil && s.config.Witness(ctx, r.runID) && s.config.Replicas == 0 {
		return nil
	}
	if needed == 0 {
		return errorOf(ErrUnconfirmed, "the primary has no replica, and its sentinels do not vouch for it")
	}
	return errorOf(ErrUnconfirmed, "%d of %d required replicas confirmed the lock", r.acks, needed)
}
