package lock

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// passTime is for how long after a grant a lock may pass from caller to caller inside a client.
// That is as safe as one holder working for so long: the same deadline and the same loss end whichever lease is current.
const passTime = 25 * time.Millisecond

// A line is the callers of one client that want the same exclusive lock on the same terms.
// Only its head asks Redis or holds the lock. The others wait here, in order.
type line struct {
	*lines
	key lineKey

	// Guarded by lines.mu.
	waiting  list.List // of *follower
	obstacle obstacle  // that the head last met
	holder   *session  // the head's, once it has the lock
}

type lineKey struct {
	name, details string
	ttl, grace    time.Duration
	priority      int
}

// lines has a line for each lock that is in demand.
type lines struct {
	passTime time.Duration

	mu    sync.Mutex
	byKey map[lineKey]*line
}

// A follower waits in a line. It is sent nil once its lease has the lock.
type follower struct {
	lease *Lease
	next  chan error
}

// errHead tells a follower that it is the head now, and must ask Redis.
var errHead = errors.New("first in line")

func (w *waiter) canLineUp() bool {
	o := w.options
	exclusive := !o.Shared && o.Limit == 0 && len(o.Slots) == 0 && o.Compat == ""
	anonymous := o.Token == "" && o.Origin == "" && !o.Detached && !w.client.config.History && o.Waiting == nil
	return w.mode == protocol.Queue && exclusive && anonymous && !o.hasTurn() && !o.Supersede && len(o.Within) == 0 && !w.lease.encloses(w.name)
}

// join returns once w's lease has the lock.
func (ls *lines) join(ctx context.Context, w *waiter) error {
	key := lineKey{w.name, w.details, w.options.TTL, w.options.Grace, w.options.Priority}
	ls.mu.Lock()
	l := ls.byKey[key]
	if l == nil {
		l = &line{lines: ls, key: key, obstacle: obstacle{err: fault.ErrNoAnswer}}
		ls.byKey[key] = l
		ls.mu.Unlock()
		return l.lead(ctx, w)
	}
	f := &follower{w.lease, make(chan error, 1)}
	place := l.waiting.PushBack(f)
	ls.mu.Unlock()

	var timeUp <-chan time.Time
	if !w.giveUpAt.IsZero() {
		timer := time.NewTimer(time.Until(w.giveUpAt))
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case err := <-f.next:
		return l.proceed(ctx, w, err)
	case <-timeUp:
	case <-ctx.Done():
	}
	switch left, obstacle := l.leave(place, ctx.Err()); {
	case !left:
		return l.proceed(ctx, w, <-f.next)
	case ctx.Err() == nil && !errors.Is(obstacle, ErrBusy): // the wait is over before the lock was looked at
		return w.take(ctx)
	default:
		return obstacle
	}
}

func (l *line) proceed(ctx context.Context, w *waiter, news error) error {
	if news == errHead { //nolint:errorlint // it is never wrapped
		return l.lead(ctx, w)
	}
	return news
}

// lead asks Redis on behalf of the line. If Redis fails the head, it would fail the others too.
func (l *line) lead(ctx context.Context, w *waiter) (err error) {
	err = context.Canceled // as it stays if a hook of the user's panics
	defer func() {
		switch {
		case err == nil:
		case ctx.Err() != nil, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, ErrBusy):
			l.promote()
		default:
			l.disband(err)
		}
	}()
	switch unusable := w.client.usable(ctx); {
	case unusable == nil:
		w.line = l
		return w.take(ctx)
	case errors.Is(unusable, ErrClosed):
		return unusable
	default:
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.describe(unusable)
	}
}

// leave takes a follower out of the line, unless its turn has just come. It returns what the follower was waiting for.
func (l *line) leave(place *list.Element, cause error) (left bool, obstacle error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.waiting.Len()
	l.waiting.Remove(place)
	if cause == nil {
		cause = context.DeadlineExceeded
	}
	return l.waiting.Len() < before, l.describe(cause)
}

// describe returns the error for a wait that has ended in the line. l.mu is held.
func (l *line) describe(cause error) error {
	if l.holder == nil {
		return l.obstacle.asError(l.key.name, cause)
	}
	queue := Queue{Name: l.key.name, Holders: 1, Holder: new(holderOf(l.holder.entry)), HeldFor: clock.Since(l.holder.began)}
	return &BusyError{Name: l.key.name, Queue: queue, cause: cause}
}

// pop returns the first follower, or nil. With last set, it ends a line that has none.
func (l *line) pop(last bool) *follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first := l.waiting.Front(); first != nil {
		return l.waiting.Remove(first).(*follower)
	} else if last {
		delete(l.byKey, l.key)
	}
	return nil
}

// promote makes the next follower the head.
func (l *line) promote() {
	if f := l.pop(true); f != nil {
		f.next <- errHead
	}
}

func (l *line) disband(err error) {
	for f := l.pop(true); f != nil; f = l.pop(true) {
		f.next <- err
	}
}

// The rest may be called on the nil line of a caller that stands in none.

// behind returns how many wait behind the head.
func (l *line) behind() int {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting.Len()
}

func (l *line) report(o obstacle) { l.set(o, nil) }

func (l *line) set(o obstacle, holder *session) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.obstacle, l.holder = o, holder
	}
}

// passOn gives the session to the next caller in its line, and reports whether it could.
func (s *session) passOn() bool {
	if s.line.behind() == 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock.Now()
	held := time.Duration(now - s.began)
	// Redis counts fences in microseconds. Ours must not run ahead, or the next client's could be lower after a crash.
	if s.cause != nil || now >= s.stopAt || held > s.line.passTime || s.passes >= held.Microseconds() {
		return false
	}
	f := s.line.pop(false)
	if f == nil {
		return false
	}
	s.passes++
	s.bind(f.lease, true)
	f.next <- nil
	return true
}

// leaveLine lets the next caller ask Redis. It is called when the session can pass to nobody any more.
func (s *session) leaveLine() {
	if s.line != nil && !s.leftLine.Swap(true) {
		s.line.promote()
	}
}
