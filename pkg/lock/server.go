package lock

import (
	"context"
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
	lines      *lines
	reached    atomic.Bool
	probing    atomic.Bool
	canvassed  atomic.Int32 // a quorum's calls that are under way
	loading    atomic.Bool  // it said so to a call for a lock
	quietUntil atomic.Int64 // a clock.Time
}

func newServer(ctx context.Context, rdb redis.UniversalClient, config *Config) (*server, error) {
	s := &server{ctx: ctx, config: config, wakeups: newWakeups(), lines: newLines(config.Timeout)}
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
