package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// voter is a server, or a seat on one.
type voter interface{ home() *server }

func (s *server) home() *server { return s }
func (st *seat) home() *server  { return st.server }

// ballot collects the answers of a quorum's servers.
type ballot[T any] struct {
	servers  int
	answers  []T
	failures []error
}

func (b *ballot[T]) majority() int { return b.servers/2 + 1 }

func (b *ballot[T]) quorate() bool { return len(b.answers) >= b.majority() }

func (b *ballot[T]) failure() error {
	for _, err := range b.failures {
		if errors.Is(err, ErrInvalid) {
			return err
		}
	}
	return errorOf(ErrUnavailable, "no majority of the %d servers: %w", b.servers, b.failures[0])
}

// canvass asks all voters at once and returns when enough is known. The rest get as long again
// as that took, so that a healthy server is rarely left behind and a silent one costs little.
// A tieBreak other than 0 limits the wait once a majority has answered.
func canvass[V voter, T any](ctx context.Context, voters []V, ask func(context.Context, V) (T, error), enough func(*ballot[T]) bool, tieBreak time.Duration) *ballot[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		answer T
		err    error
	}
	results := make(chan result, len(voters))
	start := time.Now()
	for _, v := range voters {
		v.home().canvassed.Add(1)
		go func() {
			defer v.home().canvassed.Add(-1)
			answer, err := ask(ctx, v)
			results <- result{answer, err}
		}()
	}

	b := &ballot[T]{servers: len(voters)}
	var closing bool
	var lastCall <-chan time.Time
	for range voters {
		select {
		case r := <-results:
			if r.err != nil {
				b.failures = append(b.failures, r.err)
			} else {
				b.answers = append(b.answers, r.answer)
			}
		case <-lastCall:
			return b
		}
		switch {
		case !closing && (enough(b) || len(b.failures) > b.servers-b.majority()):
			cancel() // no more retries
			closing, lastCall = true, time.After(min(time.Since(start), 50*time.Millisecond))
		case lastCall == nil && tieBreak > 0 && b.quorate():
			lastCall = time.After(tieBreak)
		}
	}
	return b
}

// awaitStragglers gives a quorum's slower servers a moment. The program may be about to exit,
// and one that never hears of a release would keep the lock for its whole TTL.
func awaitStragglers(servers []*server) {
	for end := time.Now().Add(50 * time.Millisecond); time.Now().Before(end); time.Sleep(100 * time.Microsecond) {
		if !slices.ContainsFunc(servers, func(s *server) bool { return s.canvassed.Load() > 0 }) {
			return
		}
	}
}

// gather returns the answer of a single server, or those of at least a majority.
func gather[T any](ctx context.Context, servers []*server, ask func(context.Context, *server) (T, error)) ([]T, error) {
	if len(servers) == 1 {
		answer, err := ask(ctx, servers[0])
		return []T{answer}, err
	}
	b := canvass(ctx, servers, ask, (*ballot[T]).quorate, 0)
	if !b.quorate() {
		return nil, b.failure()
	}
	return b.answers, nil
}

// vote returns the reply of a single server, or the one that stands for a majority.
func vote[V voter](ctx context.Context, voters []V, ask func(context.Context, V) (reply, error)) (reply, error) {
	if len(voters) == 1 {
		return ask(ctx, voters[0])
	}
	b := canvass(ctx, voters, ask, decided, 0)
	if r, ok := verdict(b); ok {
		return r, nil
	}
	return reply{}, b.failure()
}

func decided(b *ballot[reply]) bool {
	_, ok := verdict(b)
	return ok
}

func verdict(b *ballot[reply]) (r reply, ok bool) {
	if !b.quorate() {
		return reply{}, false
	}
	var ayes, noes []reply
	for _, r := range b.answers {
		switch r.status {
		case statusRevoked, statusRevoking: // one server that says so is enough
			return r, true
		case statusHeld, statusReleased:
			ayes = append(ayes, r)
		default:
			noes = append(noes, r)
		}
	}
	switch {
	case len(ayes) >= b.majority():
		// The lease ends with the first server's that it rests on.
		return slices.MinFunc(ayes, func(a, b reply) int { return cmp.Compare(a.sent, b.sent) }), true
	case len(noes) > b.servers-b.majority():
		return noes[0], true
	}
	return reply{}, false
}
