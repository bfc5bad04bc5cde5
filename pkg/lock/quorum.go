package lock

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// NewQuorum returns a client that holds each lock on a majority of three or more independent
// servers (Redlock), and so carries on while a minority is down. Counting, order and fences are
// unsound over a majority: there is no [Options.Limit] or [Options.OncePer], waiters retry at
// random in place of queueing, and [Lease.Fence] is 0.
func NewQuorum(rdbs []redis.UniversalClient, config Config) (*Client, error) {
	if len(rdbs) < 3 {
		return nil, errorOf(ErrInvalid, "a quorum needs at least three servers, not %d", len(rdbs))
	}
	if config.Witness != nil {
		return nil, errorOf(ErrInvalid, "a quorum is made of independent servers, not of Sentinel groups")
	}
	addresses := map[string]bool{}
	for _, rdb := range rdbs {
		if plain, ok := rdb.(*redis.Client); ok {
			if addresses[plain.Options().Addr] {
				return nil, errSameServer
			}
			addresses[plain.Options().Addr] = true
		}
	}
	return newClient(rdbs, config)
}

var errSameServer = errorOf(ErrInvalid, "the quorum has the same server twice")

func (c *Client) checkQuorum(options Options) error {
	if len(c.servers) > 1 && (options.Limit > 0 || options.OncePer > 0) {
		return errorOf(ErrInvalid, "a quorum cannot count holders or periods: use a single primary")
	}
	return nil
}

func (c *Client) withoutQuorumFence(h Holder) Holder {
	if len(c.servers) > 1 {
		h.Fence = 0
	}
	return h
}

// splitRetries is how often a caller that will not wait tries again after it won some servers, but
// too few. Otherwise hosts that start together could all find the lock busy, and none would run.
const splitRetries = 8

// tieBreak is how long a round that a majority has left open waits for the other servers.
const tieBreak = 250 * time.Millisecond

// quorum is a claim on several servers. Each round has seats and an id of its own,
// so that undoing one round, however late that arrives, cannot touch the next.
type quorum struct {
	servers []*server
	ask     ask
	waits   bool
	id      string
	round   int
	seats   []*seat // nil between rounds
}

func newQuorum(servers []*server, a *ask, id string) *quorum {
	q := &quorum{servers: servers, ask: *a, waits: a.patience.queues(), id: id}
	if q.waits {
		q.ask.patience = tryAgain
	}
	return q
}

func (q *quorum) wakeups() <-chan entry      { return nil }
func (q *quorum) accept(entry) (reply, bool) { return reply{}, false }
func (q *quorum) stopWaiting()               {}

func (q *quorum) take(ctx context.Context) (reply, error) {
	for retries := 0; ; retries++ {
		start := time.Now()
		r, split, err := q.contest(ctx)
		if err != nil || r.status == statusHeld {
			return r, err
		}
		// What this leaves behind is undone in a later round, or lapses.
		_, _ = q.leave(ctx, q.servers[0].config.Timeout/10, endedUndone, 0)
		q.seats = nil
		switch {
		case r.status != statusBusy:
			return r, nil
		case split && retries < splitRetries && sleep(ctx, rand.N(time.Millisecond+time.Since(start)<<min(retries+1, 4))) == nil:
			continue
		case q.waits:
			r.status = statusWaiting
		}
		return r, nil
	}
}

// contest runs a round. split says that nobody may have won it.
func (q *quorum) contest(ctx context.Context) (r reply, split bool, err error) {
	if q.seats == nil {
		q.round++
		for _, s := range q.servers {
			q.seats = append(q.seats, newSeat(s, &q.ask, q.id+"."+strconv.Itoa(q.round)))
		}
	}
	for _, st := range q.seats {
		st.unanswered.Add(1) // the round may be over before this seat has even asked
	}
	b := canvass(ctx, q.seats, func(ctx context.Context, st *seat) (reply, error) {
		defer st.unanswered.Add(-1)
		return st.takeInRound(ctx, st.patience)
	}, decided, tieBreak)
	if !b.quorate() {
		return reply{}, false, b.failure()
	}
	for i, r := range b.answers {
		if r.runID != "" && slices.ContainsFunc(b.answers[:i], func(other reply) bool { return other.runID == r.runID }) {
			return reply{}, false, errSameServer
		}
	}
	if r, ok := verdict(b); ok && r.status == statusHeld {
		return r, false, nil
	}

	r, rivals := reply{status: statusStarting}, map[string]int{}
	for _, answer := range b.answers {
		if answer.status == statusBusy {
			rivals[answer.oldestToken]++
		}
		if answer.status != statusHeld && (r.status == statusStarting || r.status == statusBusy && answer.status == statusNested) {
			r = answer
		}
	}
	return r, rivals[r.oldestToken] < b.majority(), nil
}

// fromEarlierRound reports whether a reply shows a grant whose undoing may arrive at any moment.
func (st *seat) fromEarlierRound(r reply) bool {
	call, _, inRounds := strings.Cut(st.id, ".")
	return inRounds && r.entry.id != st.id && strings.HasPrefix(r.entry.id, call)
}

func (st *seat) takeInRound(ctx context.Context, p patience) (reply, error) {
	r, err := st.request(ctx, p)
	if !st.fromEarlierRound(r) {
		return r, err
	}
	stale := newSeat(st.server, st.ask, r.entry.id)
	stale.last = r
	_, err = stale.leave(ctx, st.server.config.Timeout/10, endedUndone, 0)
	return reply{status: statusBusy, leaseEnds: -1, sent: r.sent}, err
}

func (q *quorum) renew(deadline time.Time) (reply, bool, error) {
	var newServer atomic.Pointer[string]
	r, err := vote(context.Background(), q.seats, func(_ context.Context, st *seat) (reply, error) {
		r, restarted, err := st.renew(deadline)
		if restarted {
			newServer.Store(&r.runID)
		}
		st.vacant.Store(r.status == statusMissing)
		return r, err
	})
	if r.status == statusHeld {
		q.fillVacancies()
	}
	if runID := newServer.Load(); runID != nil {
		r.runID = *runID
		return r, true, err
	}
	return r, false, err
}

// fillVacancies takes the servers that we missed or lost, so that the lease can spare another.
// It may only follow a renewal that a majority confirmed, or it would hide a loss.
func (q *quorum) fillVacancies() {
	once, cancel := context.WithCancel(context.Background())
	cancel() // no retries: the next renewal comes soon
	for _, st := range q.seats {
		if st.vacant.Swap(false) {
			go func() { _, _ = st.takeInRound(once, tryAgain) }()
		}
	}
}

func (q *quorum) leave(ctx context.Context, budget time.Duration, how ending, code int) (reply, error) {
	if q.seats == nil {
		return reply{status: statusMissing}, nil
	}
	leave := func(ctx context.Context, st *seat) (reply, error) { return st.leave(ctx, budget, how, code) }
	if how == endedUndone || how == endedBusy {
		canvass(ctx, q.seats, leave, (*ballot[reply]).quorate, 0)
		return reply{status: statusMissing}, nil
	}
	return vote(ctx, q.seats, leave)
}
