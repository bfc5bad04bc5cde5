package lock

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// firstTick is how long a new lease may go without a timer of its own. Setting one
// can wake a thread, which is a large part of what a brief hold costs.
const firstTick = 10 * time.Millisecond

// roster is a client's live leases.
type roster struct {
	mu     sync.Mutex
	live   map[*Lease]struct{}
	young  []*Lease // since the last time that they were given timers
	closed bool
}

// add reports whether the client is still open.
func (r *roster) add(l *Lease) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	r.live[l] = struct{}{}
	if r.young = append(r.young, l); len(r.young) == 1 {
		time.AfterFunc(firstTick, r.scheduleYoung)
	}
	return true
}

func (r *roster) scheduleYoung() {
	r.mu.Lock()
	young := r.young
	r.young = nil
	r.mu.Unlock()
	for _, l := range young {
		l.mu.Lock()
		l.schedule()
		l.mu.Unlock()
	}
}

func (r *roster) remove(l *Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.live, l)
}

func (r *roster) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.live)
}

func (r *roster) all() []*Lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.live))
}

// close turns away new leases, and reports whether it was the first call to do so.
func (r *roster) close() (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, r.closed = !r.closed, true
	return first
}
