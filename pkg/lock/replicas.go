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
	lastSave int64
	replicas int
	evicts   bool
	expires  clock.Time
}

// noSurvey matches no server.
var noSurvey = &survey{runID: "none"}

// freshSurvey returns the survey that a node need not repeat, if it is still the same server.
func (s *server) freshSurvey(n *node) *survey {
	known := n.survey.Load()
	if known == nil || clock.Until(known.expires) < 0 || known.evicts && !s.config.AllowEviction {
		return noSurvey
	}
	return known
}

// noteSurvey returns a request's reply. It remembers the survey in it, or fills in the one that the server skipped.
func (s *server) noteSurvey(req *request) reply {
	r := req.reply
	if r.replicas < 0 {
		r.runID, r.lastSave, r.replicas = req.survey.runID, req.survey.lastSave, req.survey.replicas
		return r
	}
	if r.runID == "" && s.config.Witness != nil {
		r.replicas = 1 // INFO is denied, but a Sentinel group has replicas
	}
	req.node.survey.Store(&survey{
		runID: r.runID, lastSave: r.lastSave, replicas: r.replicas, evicts: r.policy != "", expires: r.sent.Add(surveyLife),
	})
	return r
}

// floor is the most replicas that a lease has seen one primary have. Its demands never
// fall there: a primary whose replicas have gone may have been replaced by one of them.
type floor struct {
	runID    string
	replicas int
}

func (f floor) after(r reply) floor {
	if f.runID != r.runID {
		return floor{r.runID, r.replicas}
	}
	return floor{f.runID, max(f.replicas, r.replicas)}
}

// acksNeeded returns how many of so many replicas must confirm a write, if nothing else speaks for it.
func (c *Config) acksNeeded(replicas int) int {
	switch {
	case c.Replicas == NoReplicas:
		return 0
	case c.Replicas > 0:
		return c.Replicas
	case c.Witness != nil: // the one that did not may be the one that sentinels promote
		return replicas
	}
	return min(replicas, 1)
}

// acksToAwait goes by the replicas that are there now: waiting for others only takes time.
func (s *server) acksToAwait(n *node) int {
	if known := n.survey.Load(); known != nil {
		return s.config.acksNeeded(known.replicas)
	}
	return s.config.acksNeeded(0)
}

// standsAlone reports whether a grant holds without a word from replicas or sentinels.
func (s *server) standsAlone(f floor) bool {
	return s.config.Replicas == NoReplicas || s.config.acksNeeded(f.replicas) == 0 && s.config.Witness == nil
}

// confirm returns an error unless a grant or renewal will survive a failover.
func (s *server) confirm(ctx context.Context, r reply, f floor) error {
	f = f.after(r)
	needed := s.config.acksNeeded(f.replicas)
	if s.standsAlone(f) || needed > 0 && r.acks >= needed {
		return nil
	}
	// The witness is asked in any case: that is how a connection to an old primary gets dropped.
	if s.config.Witness != nil && s.config.Witness(ctx, r.runID, r.acks > 0) && s.config.Replicas == 0 {
		return nil
	}
	if needed == 0 {
		return errorOf(ErrUnconfirmed, "the primary has no replica, and its sentinels do not vouch for it")
	}
	return errorOf(ErrUnconfirmed, "%d of %d required replicas confirmed the lock", r.acks, needed)
}
