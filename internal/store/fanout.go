package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// stragglerTime is the longest that a slow minority is waited for.
const stragglerTime = 50 * time.Millisecond

// results collects the answers of a quorum's servers.
type results[T any] struct {
	servers  int
	answers  []T
	failures []error
}

func (r *results[T]) majority() int { return r.servers/2 + 1 }

func (r *results[T]) quorate() bool { return len(r.answers) >= r.majority() }

func (r *results[T]) failure() error {
	for _, err := range r.failures {
		if errors.Is(err, fault.ErrInvalid) {
			return err
		}
	}
	return fault.Errorf(fault.ErrUnavailable, "no majority of the %d servers: %w", r.servers, cmp.Or(r.failures...))
}

// fanOut asks all servers at once and returns when enough is known. The rest get as long again
// as that took, so that a healthy server is rarely left behind and a silent one costs little.
// A tieBreak other than 0 limits the wait once a majority has answered.
func fanOut[T any](ctx context.Context, q *Quorum, ask func(ctx context.Context, server int) (T, error), enough func(*results[T]) bool, tieBreak time.Duration) *results[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(stragglerTime, cancel)
	type outcome struct {
		answer T
		err    error
	}
	outcomes := make(chan outcome, len(q.servers))
	start := time.Now()
	for i := range q.servers {
		q.pending.Add(1)
		go func() {
			defer q.pending.Add(-1)
			answer, err := ask(ctx, i)
			outcomes <- outcome{answer, err}
		}()
	}

	r := &results[T]{servers: len(q.servers)}
	var closing bool
	var lastCall <-chan time.Time
	for range q.servers {
		select {
		case o := <-outcomes:
			if o.err != nil {
				r.failures = append(r.failures, o.err)
			} else {
				r.answers = append(r.answers, o.answer)
			}
		case <-lastCall:
			return r
		}
		switch {
		case !closing && (enough(r) || len(r.failures) > r.servers-r.majority()):
			closing, lastCall = true, time.After(min(time.Since(start), stragglerTime))
		case lastCall == nil && tieBreak > 0 && r.quorate():
			lastCall = time.After(tieBreak)
		}
	}
	return r
}

// gather returns the answers of at least a majority.
func gather[T any](ctx context.Context, q *Quorum, ask func(context.Context, int) (T, error)) ([]T, error) {
	r := fanOut(ctx, q, ask, (*results[T]).quorate, 0)
	if !r.quorate() {
		return nil, r.failure()
	}
	return r.answers, nil
}

// vote returns the reply that stands for a majority.
func vote(ctx context.Context, q *Quorum, ask func(context.Context, int) (Result, error)) (Result, error) {
	r := fanOut(ctx, q, ask, decided, 0)
	if result, ok := verdict(r); ok {
		return withoutFence(result), nil
	}
	return Result{}, r.failure()
}

func decided(r *results[Result]) bool {
	_, ok := verdict(r)
	return ok
}

func verdict(r *results[Result]) (_ Result, ok bool) {
	if !r.quorate() {
		return Result{}, false
	}
	var ayes, noes []Result
	for _, answer := range r.answers {
		switch answer.Status {
		case protocol.Revoked, protocol.Revoking: // one server that says so is enough
			return answer, true
		case protocol.Held, protocol.Released:
			ayes = append(ayes, answer)
		default:
			noes = append(noes, answer)
		}
	}
	switch {
	case len(ayes) >= r.majority():
		// The lease ends with the first server's that it rests on.
		return slices.MinFunc(ayes, func(a, b Result) int { return cmp.Compare(a.Sent, b.Sent) }), true
	case len(noes) > r.servers-r.majority():
		return noes[0], true
	}
	return Result{}, false
}
