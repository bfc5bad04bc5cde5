package store

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// splitRetries is how often a caller that will not wait tries again after it won some servers, but
// too few. Otherwise hosts that start together could all find the lock busy, and none would run.
const splitRetries = 8

// tieBreak is how long a round that a majority has left open waits for the other servers.
const tieBreak = 250 * time.Millisecond

// A quorumHandle has a handle on each server. Each round has handles and an id of
// its own, so that undoing one round, however late that arrives, cannot touch the next.
type quorumHandle struct {
	*Quorum
	request protocol.Request
	waits   bool
	round   int
	won     bool
	members []*member // nil between rounds
}

type member struct {
	*handle
	vacant atomic.Bool // the latest renewal found that this server lacks our entry
}

func (*quorumHandle) Wakeups() <-chan *protocol.Entry       { return nil }
func (*quorumHandle) StopWakeups()                          {}
func (*quorumHandle) Accept(*protocol.Entry) (Result, bool) { return Result{}, false }

func (q *quorumHandle) undoTime() time.Duration { return q.servers[0].Timeout() / 10 }

func (q *quorumHandle) Acquire(ctx context.Context, _ int) (Result, error) {
	for retries := 0; ; retries++ {
		start := time.Now()
		r, split, err := q.contest(ctx)
		if err != nil || r.Status == protocol.Held || r.Closed != nil {
			q.won = r.Status == protocol.Held
			return withoutFence(r), err
		}
		// What this leaves behind is undone in a later round, or lapses.
		_, _ = q.Release(ctx, q.undoTime(), protocol.Ending{Kind: protocol.KindUndone})
		q.members = nil
		switch {
		case r.Status != protocol.Busy:
			return r, nil
		case split && retries < splitRetries && transport.Sleep(ctx, backoff(time.Since(start), retries)) == nil:
			continue
		case q.waits:
			r.Status = protocol.Waiting
		}
		return r, nil
	}
}

// backoff is random, and a few rounds long, so that one of the rivals gets a round to itself.
func backoff(round time.Duration, retries int) time.Duration {
	return rand.N(min(time.Millisecond+round<<min(retries+1, 4), 2*tieBreak))
}

func (q *quorumHandle) nextRound() (members []*member) {
	q.round++
	request := q.request
	request.ID += "." + strconv.Itoa(q.round) + "."
	for _, s := range q.servers {
		members = append(members, &member{handle: &handle{Request: &request, store: s, last: &noReply}})
	}
	return members
}

// contest runs a round. split says that nobody may have won it.
func (q *quorumHandle) contest(ctx context.Context) (r Result, split bool, err error) {
	if q.members == nil {
		q.members = q.nextRound()
	}
	members := q.members
	for _, m := range members {
		m.unanswered.Add(1) // the round may be over before this member has even asked
	}
	all := fanOut(ctx, q.Quorum, func(ctx context.Context, i int) (Result, error) {
		defer members[i].unanswered.Add(-1)
		return q.acquireOn(ctx, members[i])
	}, decided, tieBreak)
	if !all.quorate() {
		return Result{}, false, all.failure()
	}
	for i, r := range all.answers {
		if r.Info.RunID != "" && slices.ContainsFunc(all.answers[:i], func(other Result) bool { return other.Info.RunID == r.Info.RunID }) {
			return Result{}, false, errSameServer
		}
	}
	if r, ok := verdict(all); ok && r.Status == protocol.Held {
		r.Info.Eviction = slices.MaxFunc(all.answers, func(a, b Result) int { return cmp.Compare(a.Info.Eviction, b.Info.Eviction) }).Info.Eviction
		return r, false, nil
	}

	rivals := map[string]int{}
	for _, answer := range all.answers {
		if answer.Status == protocol.Busy && answer.Closed == nil {
			rivals[answer.OldestToken()]++
		}
	}
	refusals := slices.DeleteFunc(all.answers, func(r Result) bool { return r.Status == protocol.Held })
	r = Result{Reply: protocol.Reply{Status: protocol.Busy, LeaseEnds: -1}}
	if len(refusals) > 0 {
		r = slices.MaxFunc(refusals, func(a, b Result) int { return cmp.Compare(weight(a), weight(b)) })
	}
	return r, rivals[r.OldestToken()] < all.majority(), nil
}

// weight picks the refusal that stands for a round.
func weight(r Result) int {
	switch {
	case r.Closed != nil:
		return 0
	case r.Status == protocol.Busy:
		return 1
	}
	return 2
}

// acquireOn counts neither a grant that cannot be acted on yet, nor one from another round.
// It undoes that of an earlier round. That of a later round may be in use.
func (q *quorumHandle) acquireOn(ctx context.Context, m *member) (Result, error) {
	r, err := m.Acquire(ctx, 0)
	if r.Entry != nil && !m.Attach && r.Entry.ID != m.ID && q.roundOf(r.Entry.ID) > 0 {
		m.mu.Lock()
		m.last, m.granted = &noReply, false
		m.mu.Unlock()
		if q.roundOf(r.Entry.ID) < q.roundOf(m.ID) {
			earlier := *m.Request
			earlier.ID = r.Entry.ID
			undo := protocol.Release{Request: &earlier, Ending: protocol.Ending{Kind: protocol.KindUndone}, Grant: earlier.ID}
			_, err = m.store.Deployment.Run(ctx, q.undoTime(), undo, transport.ReplicaSet{})
		}
	} else if r.Closed == nil {
		return r, err
	}
	r.Reply = protocol.Reply{Status: protocol.Busy, LeaseEnds: -1}
	return r, err
}

// roundOf returns the round that an id is of, or 0 if it is another request's.
func (q *quorumHandle) roundOf(id string) int {
	round, _ := strconv.Atoi(strings.Trim(strings.TrimPrefix(id, q.request.ID), "."))
	return round
}

func (q *quorumHandle) Renew(ctx context.Context, deadline time.Time, behind int) (Result, error) {
	r, err := vote(ctx, q.Quorum, func(_ context.Context, i int) (Result, error) {
		r, err := q.members[i].Renew(ctx, deadline, behind) // a slow server is renewed too
		q.members[i].vacant.Store(r.Status == protocol.Missing)
		return r, err
	})
	if r.Status == protocol.Held {
		q.fillVacancies(ctx)
	}
	return r, err
}

// fillVacancies takes the servers that we missed or lost, so that the lease can spare another.
// It may only follow a renewal that a majority confirmed, or it would hide a loss.
func (q *quorumHandle) fillVacancies(ctx context.Context) {
	for _, m := range q.members {
		if m.vacant.Swap(false) && !m.isReleased() {
			go func() { _, _ = q.acquireOn(ctx, m) }()
		}
	}
}

func (q *quorumHandle) Release(ctx context.Context, budget time.Duration, ending protocol.Ending) (r Result, err error) {
	r.Status = protocol.Missing
	members := q.members
	if members == nil {
		return r, nil
	}
	ending.LastFence = 0
	release := func(ctx context.Context, i int) (Result, error) { return members[i].Release(ctx, budget, ending) }
	if !q.won {
		fanOut(ctx, q.Quorum, release, (*results[Result]).quorate, 0)
		return r, nil
	}
	return vote(ctx, q.Quorum, release)
}
