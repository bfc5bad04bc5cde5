package lock

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// call is a script to run on whichever node owns its keys.
type call struct {
	script *script
	keys   []string
	args   func(*request) []any
	floor  floor  // for a script that grants
	place  *place // in a line, for a plain lock's acquire or release
}

func fixed(args ...any) func(*request) []any { return func(*request) []any { return args } }

// run makes a call, and repeats it through passing faults for as long as the budget allows.
func (s *server) run(ctx context.Context, budget time.Duration, c call) (r reply, err error) {
	err = s.persist(ctx, budget, func(deadline time.Time) error {
		r, err = s.attempt(deadline, c)
		return err
	})
	return r, err
}

// attempt makes a call once. A lock counts as held only when the replicas have it too.
func (s *server) attempt(deadline time.Time, c call) (reply, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	for range maxDetours {
		req, err := s.deliver(ctx, c)
		if err != nil {
			return reply{}, err
		} else if !c.script.grants {
			return req.reply, nil
		}
		r := s.noteSurvey(req)
		s.learnTopology(r, c.script == renewScript || r.status == statusWaiting)
		if r.status == statusWaiting && r.acks < max(req.replicas, 1) && s.config.Witness != nil {
			s.config.Witness(ctx, r.runID, false) // or we could queue on a primary that has been replaced
		}
		if r.status != statusHeld {
			return r, nil
		}
		if s.acksToAwait(req.node) <= req.replicas { // or else the reply has only now told us of them
			return r, s.confirm(ctx, r, c.floor)
		}
	}
	return reply{}, errRedirected
}

const maxDetours = 3

var errRedirected = errors.New("redirected too many times")

// deliver follows redirections, and returns the request that was answered.
func (s *server) deliver(ctx context.Context, c call) (*request, error) {
	n, err := s.owner(ctx, c.keys[0])
	if err != nil {
		return nil, err
	}
	var asking bool
	for range maxDetours {
		req := &request{script: c.script, keys: c.keys, ctx: ctx, node: n, asking: asking}
		if c.script.grants {
			req.survey, req.replicas = s.freshSurvey(n), s.acksToAwait(n)
		}
		req.args = c.args(req)
		if n.run(req, c.place); req.err == nil {
			s.reached.Store(true)
			return req, nil
		}
		if !redis.IsTryAgainError(req.err) {
			s.stale(ctx, req.err)
		}
		if n, asking = s.redirection(ctx, req.err); n == nil {
			return nil, req.err
		}
		s.reached.Store(true)
	}
	return nil, errRedirected
}
