package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// Quorum is a Store that holds each lock on a majority of independent servers (Redlock).
// Counting, order and fences are unsound over a majority, so it refuses the first two and gives no fence.
type Quorum struct {
	servers []*Single
	pending atomic.Int32 // calls that are under way
}

var errSameServer = fault.Errorf(fault.ErrInvalid, "the quorum has the same server twice")

// NewQuorum returns a Store on three or more servers.
func NewQuorum(rdbs []redis.UniversalClient, config transport.Config) (*Quorum, error) {
	if len(rdbs) < 3 {
		return nil, fault.Errorf(fault.ErrInvalid, "a quorum needs at least three servers, not %d", len(rdbs))
	}
	if config.Witness != nil {
		return nil, fault.Errorf(fault.ErrInvalid, "a quorum is made of independent servers, not of Sentinel groups")
	}
	q, addresses := &Quorum{}, map[string]bool{}
	for _, rdb := range rdbs {
		if plain, ok := rdb.(*redis.Client); ok {
			if addresses[plain.Options().Addr] {
				return nil, errSameServer
			}
			addresses[plain.Options().Addr] = true
		}
		server, err := NewSingle(rdb, config)
		if err != nil {
			return nil, err
		}
		q.servers = append(q.servers, server)
	}
	return q, nil
}

// Open implements [Store].
func (q *Quorum) Open(request *protocol.Request) (Handle, error) {
	switch {
	case request.Limit > 0 || request.HasTurn():
		return nil, fault.Errorf(fault.ErrInvalid, "a quorum cannot count holders or turns: use a single primary")
	case request.Priority != 0 || request.Supersede:
		return nil, fault.Errorf(fault.ErrInvalid, "a quorum has no queue, and so no priority or superseding: use a single primary")
	}
	h := &quorumHandle{Quorum: q, request: *request, waits: request.Mode == protocol.Queue}
	if h.waits {
		h.request.Mode = protocol.TryAgain
	}
	return h, nil
}

// Run implements [Store].
func (q *Quorum) Run(ctx context.Context, op protocol.Op) (Result, error) {
	return vote(ctx, q, func(ctx context.Context, i int) (Result, error) { return q.servers[i].Run(ctx, op) })
}

// Ping implements [Store].
func (q *Quorum) Ping(ctx context.Context, budget time.Duration) error {
	_, err := gather(ctx, q, func(ctx context.Context, i int) (struct{}, error) { return struct{}{}, q.servers[i].Ping(ctx, budget) })
	return err
}

// Scan implements [Store].
func (q *Quorum) Scan(ctx context.Context, glob string, found func([]string)) error {
	var mu sync.Mutex
	var over bool
	_, err := gather(ctx, q, func(ctx context.Context, i int) (struct{}, error) {
		return struct{}{}, q.servers[i].Scan(ctx, glob, func(keys []string) {
			mu.Lock()
			defer mu.Unlock()
			if !over {
				found(keys)
			}
		})
	})
	mu.Lock()
	defer mu.Unlock()
	over = true
	return err
}

// Read implements [Store].
func (q *Quorum) Read(ctx context.Context, locks []protocol.Keys, parts Parts) ([]protocol.State, error) {
	views, err := gather(ctx, q, func(ctx context.Context, i int) ([]protocol.State, error) {
		return q.servers[i].Read(ctx, locks, parts)
	})
	if err != nil {
		return nil, err
	}
	merged := make([]protocol.State, len(locks))
	for i := range merged {
		states := make([]protocol.State, len(views))
		for j, view := range views {
			states[j] = view[i]
		}
		merged[i] = q.consensus(states)
	}
	return merged, nil
}

// consensus merges what the servers say of one lock. It leaves out a holder that too many of them have never heard of.
func (q *Quorum) consensus(states []protocol.State) protocol.State {
	// The server that has seen the latest and the most has missed the least.
	ended := func(s protocol.State) int64 { return cmp.Or(s.Runs.Last, &protocol.Line{}).Time / 1000 }
	merged := slices.MaxFunc(states, func(a, b protocol.State) int {
		return cmp.Or(cmp.Compare(ended(a), ended(b)), cmp.Compare(len(a.History), len(b.History)))
	})
	merged.Holders, merged.Foreign = nil, nil
	needed := len(states) - (len(q.servers)-1)/2
	seen, foreign := map[string]int{}, 0
	for _, state := range states {
		for _, e := range state.Holders {
			if seen[e.ID]++; seen[e.ID] == needed {
				e.Fence, merged.Holders = 0, append(merged.Holders, e)
			}
		}
		if state.Foreign != nil {
			if foreign++; foreign == needed {
				merged.Foreign = state.Foreign
			}
		}
	}
	slices.SortStableFunc(merged.Holders, func(a, b *protocol.Entry) int { return cmp.Compare(a.Since, b.Since) })
	for _, line := range append(slices.Clip(merged.History), merged.Runs.Open, merged.Runs.Last, merged.Runs.Success) {
		if line != nil && line.Entry != nil {
			line.Entry.Fence = 0
		}
	}
	return merged
}

func withoutFence(r Result) Result {
	if r.Entry != nil {
		entry := *r.Entry
		entry.Fence, r.Entry = 0, &entry
	}
	return r
}

// Close gives the slower servers a moment first. The program may be about to exit,
// and one that never hears of a release would keep the lock for its whole TTL.
func (q *Quorum) Close() (err error) {
	for end := time.Now().Add(stragglerTime); q.pending.Load() > 0 && time.Now().Before(end); {
		time.Sleep(100 * time.Microsecond)
	}
	for _, server := range q.servers {
		err = errors.Join(err, server.Close())
	}
	return err
}
