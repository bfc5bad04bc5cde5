package lock

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/clock"
)

// server is one Redis, with its replicas or as a whole Cluster.
type server struct {
	topology
	ctx        context.Context // ends when the client is closed
	config     *Config
	wakeups    *wakeups
	reached    atomic.Bool
	probing    atomic.Bool
	canvassed  atomic.Int32 // a quorum's calls that are under way
	loading    atomic.Bool  // it said so to a call for a lock
	quietUntil atomic.Int64 // a clock.Time
}

func newServer(ctx context.Context, rdb redis.UniversalClient, config *Config) (*server, error) {
	s := &server{ctx: ctx, config: config, wakeups: newWakeups()}
	switch rdb := rdb.(type) {
	case *redis.Client:
		s.seed = rdb
	case *redis.ClusterClient:
		s.cluster.Store(rdb)
	default: // a Ring moves keys when a shard fails, and would grant a lock twice
		return nil, errorOf(ErrInvalid, "locks need a *redis.Client or a *redis.ClusterClient, not %T", rdb)
	}
	return s, nil
}

// call is a script to run on whichever node owns its keys.
type call struct {
	script *script
	keys   []string
	args   func(*node) []any
	floor  floor // for a script that grants
}

func fixed(args ...any) func(*node) []any { return func(*node) []any { return args } }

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
	n, err := s.owner(ctx, c.keys[0])
	if err != nil {
		return reply{}, err
	}
	req := &request{script: c.script, keys: c.keys, ctx: ctx}
	for range 4 { // two redirections, and a second go once the replicas are counted
		req.args = c.args(n)
		if c.script.grants {
			req.replicas = s.acksToAwait(n)
		}
		sent := clock.Now()
		r, err := n.run(req)
		if err != nil {
			if redis.IsLoadingError(err) && c.script == acquireScript {
				s.loading.Store(true)
			}
			if !redis.IsTryAgainError(err) {
				s.stale(ctx, err)
			}
			if n, req.asking = s.redirection(ctx, err); n == nil {
				return reply{}, err
			}
			s.reached.Store(true)
			continue
		}
		s.reached.Store(true)
		r.sent = sent
		if !c.script.grants {
			return r, nil
		}
		s.noteSurvey(n, &r)
		s.learnTopology(r, c.script == renewScript || r.status == statusWaiting)
		if r.status != statusHeld {
			if r.status == statusWaiting && r.acks < max(req.replicas, 1) && s.config.Witness != nil {
				s.config.Witness(ctx, r.runID, false) // or we could queue on a primary that has been replaced
			}
			return r, nil
		}
		if s.acksToAwait(n) <= req.replicas {
			return r, s.confirm(ctx, r, c.floor)
		}
	}
	return reply{}, errRedirected
}

var errRedirected = errors.New("redirected too many times")

// read runs plain commands, and repeats them through passing faults.
func (s *server) read(ctx context.Context, commands func(context.Context) error) error {
	return s.persist(ctx, s.config.Timeout, func(deadline time.Time) error {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		err := commands(ctx)
		if err != nil {
			s.stale(ctx, err)
			return err
		}
		s.reached.Store(true)
		return nil
	})
}

// learnTopology finds the rest of a Cluster while the node that we know is still alive. It does so in the
// background, and unless the server has said what it is, only for a caller that is staying for a while.
func (s *server) learnTopology(r reply, staying bool) {
	if r.mode != "" && r.mode != "cluster" {
		s.probed.Store(true)
	}
	if s.known() || r.mode == "" && !staying || !s.probing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer s.probing.Store(false)
		_ = s.read(s.ctx, s.probe) // the next reply has us try again
	}()
}

// justLoaded reports whether a server that we saw loading its data has only now finished. Loading
// counts as uptime, and may have used up the window in which holders find out about a restart.
func (s *server) justLoaded(deadline time.Time, key string) (bool, error) {
	if s.loading.Load() {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		if err := s.reader().Exists(ctx, key).Err(); err != nil {
			s.stale(ctx, err)
			return false, err
		}
		s.quietUntil.Store(int64(clock.Now().Add(2 * time.Second)))
		s.loading.Store(false)
	}
	until := clock.Time(s.quietUntil.Load())
	return until != 0 && clock.Until(until) > 0, nil
}

// receiptLife is how long, in ms, a call may still be replayed.
func (s *server) receiptLife() string {
	return strconv.FormatInt((s.config.Timeout + time.Second).Milliseconds(), 10)
}
