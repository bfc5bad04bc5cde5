package lock

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// claim is one request for a lock, from the first call to the release:
// a seat on one server, or a quorum of seats.
type claim interface {
	// take asks for the lock, or keeps our place in its queue.
	take(ctx context.Context) (reply, error)
	// wakeups receives hints that it is time to take again.
	wakeups() <-chan entry
	// accept returns the grant in a wake-up, if it can be trusted as it is.
	accept(woken entry) (r reply, ok bool)
	// stopWaiting is called once no wake-up is wanted any more.
	stopWaiting()
	// renew makes one attempt, and also reports whether the server has changed.
	renew(deadline time.Time) (r reply, restarted bool, err error)
	// leave gives up whatever the claim has.
	leave(ctx context.Context, budget time.Duration, how ending, code int) (reply, error)
}

// patience is what a caller does about a busy lock.
type patience string

const (
	tryOnce  patience = "once"
	tryAgain patience = "again"
	queueUp  patience = "queue"
	watch    patience = "watch" // queue up, and hear who holds the lock
)

func (p patience) queues() bool { return p == queueUp || p == watch }

// ending is why a claim is given up; lua/release.lua has the same.
type ending string

const (
	endedWork      ending = "end"
	endedLost      ending = "lost"
	endedUnstarted ending = "unstarted"
	endedBusy      ending = "busy"
	endedUndone    ending = "undone"
)

// ask is what a caller wants, in the form that the scripts take.
type ask struct {
	keys           keys
	token          string
	terms, details string // before and after the id of the call
	patience       patience
	waiterLease    time.Duration
	within         []string

	acquire, release *script
	place            *place // nil if it stands in no line
}

// seat is a claim on one server.
type seat struct {
	*ask
	server    *server
	id        string
	allKeys   []string
	fullTerms string
	wake      <-chan entry

	mu    sync.Mutex
	last  reply // the latest one with our entry in it
	floor floor
	// unanswered counts the calls that failed or are under way: they may take effect without our knowing.
	unanswered atomic.Int32
	vacant     atomic.Bool // the latest renewal found that this server of a quorum lacks our entry
}

func newSeat(s *server, a *ask, id string) *seat {
	st := &seat{ask: a, server: s, id: id, allKeys: a.keys.all(id), fullTerms: a.terms + " " + id + " " + a.details}
	if a.patience.queues() {
		st.wake = s.wakeups.expect(id)
	}
	return st
}

func (st *seat) wakeups() <-chan entry { return st.wake }

func (st *seat) stopWaiting() {
	if st.wake != nil {
		st.server.wakeups.forget(st.id)
	}
}

func (st *seat) state() (reply, floor) {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.last, st.floor
}

func (st *seat) note(r reply) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if r.entry.text != "" && r.sent >= st.last.sent && !st.fromEarlierRound(r) {
		st.last, st.floor = r, st.floor.after(r)
	}
}

func (st *seat) take(ctx context.Context) (reply, error) { return st.request(ctx, st.patience) }

func (st *seat) request(ctx context.Context, p patience) (r reply, err error) {
	s := st.server
	var owner *node
	// The last tenth of the time is kept for undoing a grant that we never heard of.
	err = s.persist(ctx, s.config.Timeout*9/10, func(deadline time.Time) error {
		if early, err := s.justLoaded(deadline, st.keys.lock); early || err != nil {
			r = reply{status: statusStarting}
			return err
		}
		last, floor := st.state()
		ticket := last.entry.fence
		st.unanswered.Add(1)
		r, err = s.attempt(deadline, call{script: st.acquire, keys: st.allKeys, floor: floor, place: st.place, args: func(req *request) []any {
			owner = req.node
			args := []any{
				st.token, st.fullTerms, req.survey.runID, req.survey.lastSave, s.config.AllowEviction,
				string(p), st.waiterLease.Milliseconds(), ticket, s.wakeups.channelOn(owner),
			}
			for _, token := range st.within {
				args = append(args, token)
			}
			return args
		}})
		err = cmp.Or(r.complete(st.fullTerms), err)
		if st.note(r); err == nil {
			st.unanswered.Add(-1)
		} else if redis.IsLoadingError(err) {
			s.loading.Store(true)
		}
		return err
	})
	if err == nil && r.status == statusWaiting {
		owner.expectCached(renewScript, st.release)
		s.wakeups.listenOn(s.ctx, owner, s.config.Timeout)
	}
	return r, err
}

// accept trusts only a wake-up with the very deadline that our last reply gave:
// any other is from an earlier turn in the queue.
func (st *seat) accept(woken entry) (reply, bool) {
	r, floor := st.state()
	if woken.status != entryGranted || r.status != statusWaiting || woken.deadline != r.entry.deadline || !st.server.standsAlone(floor) {
		return reply{}, false
	}
	r.status, r.entry = statusHeld, woken
	st.note(r)
	return r, true
}

func (st *seat) renew(deadline time.Time) (reply, bool, error) {
	last, floor := st.state()
	if !last.holds() {
		return reply{status: statusMissing}, false, nil // a server of a quorum that never granted
	}
	r, err := st.server.attempt(deadline, call{
		script: renewScript, keys: []string{st.keys.lock, st.keys.state}, floor: floor,
		args: fixed(st.token, last.entry.text, last.runID),
	})
	if r.holds() {
		st.note(r)
	}
	if err != nil {
		return r, false, explain(err)
	}
	return r, r.runID != last.runID, nil
}

func (st *seat) leave(ctx context.Context, budget time.Duration, how ending, code int) (reply, error) {
	unsure := st.unanswered.Load() > 0
	last, _ := st.state()
	own := last.entry.text
	if how == endedBusy || how == endedUndone {
		if own == "" && !unsure {
			return reply{status: statusMissing}, nil
		}
		own = ""
	} else if !last.holds() {
		own = ""
	}
	return st.server.run(ctx, budget, call{
		script: st.release, keys: st.allKeys, place: st.place,
		args: fixed(st.token, st.id, last.runID, last.lastSave, st.server.receiptLife(), string(how), code, own),
	})
}
