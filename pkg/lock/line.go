package lock

import (
	"container/list"
	"slices"
	"sync"
	"time"
)

// maxLineWait is how long a caller may stay in a line, where other clients neither see it nor wait for it.
const maxLineWait = 25 * time.Millisecond

// A line is the callers of one client that wait for the same plain lock. While one of them has it or
// is asking for it, newcomers hold back their first request, and a release takes the oldest along.
// Redis still decides every grant, but the lock changes hands with no queue and no wake-up.
type line struct {
	ahead  int       // callers whose requests have gone out, and who have not left
	behind list.List // of the requests that are held back
}

// lines has a line for each lock that is in demand.
type lines struct {
	patience time.Duration

	mu    sync.Mutex
	byKey map[string]*line
}

func newLines(timeout time.Duration) *lines {
	return &lines{patience: min(maxLineWait, timeout/10), byKey: map[string]*line{}}
}

// place is one caller's way through a line. A nil one stands in no line.
type place struct {
	lines  *lines
	key    string
	cancel <-chan struct{} // of the wait

	// Guarded by lines.mu.
	line *line // nil before the first request
	left bool
}

// send calls transmit for a caller's acquire or release, but not for one that has gone with another's.
func (p *place) send(req *request, transmit func()) {
	switch {
	case p != nil && req.script == releasePlainScript:
		p.carryNext(req, transmit)
	case p == nil || p.holdBack(req):
		transmit()
	}
}

// holdBack waits with a caller's first request, and reports whether it is still to be sent.
func (p *place) holdBack(req *request) (alone bool) {
	held := p.join(req)
	if held == nil {
		return true
	}
	timer := time.NewTimer(p.lines.patience)
	defer timer.Stop()
	select {
	case alone = <-req.turn:
		return alone
	case <-timer.C:
	case <-p.cancel:
	}
	return p.stepOut(held) || <-req.turn
}

// join returns where a request is held back, or nil if it may go.
func (p *place) join(req *request) *list.Element {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	if p.line != nil {
		return nil
	}
	if p.line = p.lines.byKey[p.key]; p.line == nil {
		p.line = &line{ahead: 1}
		p.lines.byKey[p.key] = p.line
		return nil
	}
	req.turn = make(chan bool, 1)
	return p.line.behind.PushBack(req)
}

// stepOut reports whether a request was still held back.
func (p *place) stepOut(held *list.Element) bool {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	before := p.line.behind.Len()
	if p.line.behind.Remove(held); p.line.behind.Len() == before {
		return false
	}
	p.line.ahead++
	return true
}

// vacate returns the request whose turn it is now, if any. It must be sent, or told to go alone.
func (p *place) vacate() *request {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	if p.line == nil || p.left {
		return nil
	}
	p.left = true
	switch next := p.line.behind.Front(); {
	case p.line.ahead > 1: // the others are in Redis's queue, and come first
		p.line.ahead--
	case next != nil:
		return p.line.behind.Remove(next).(*request)
	default:
		delete(p.lines.byKey, p.key)
	}
	return nil
}

// carryNext transmits a release with the next request in line as its rider.
func (p *place) carryNext(release *request, transmit func()) {
	next := p.vacate()
	alone := next == nil || next.node != release.node
	if !alone {
		release.rider = next
	}
	transmit()
	if release.rider = nil; next != nil {
		next.turn <- alone
	}
}

// leave lets the next caller go ahead, unless a release has seen to that.
func (p *place) leave() {
	if p == nil {
		return
	}
	if next := p.vacate(); next != nil {
		next.turn <- true
	}
}

// withRiders returns a batch with each rider right behind its release.
func withRiders(batch []*request) []*request {
	if !slices.ContainsFunc(batch, func(req *request) bool { return req.rider != nil }) {
		return batch
	}
	all := make([]*request, 0, 2*len(batch))
	for _, req := range batch {
		if all = append(all, req); req.rider != nil {
			all = append(all, req.rider)
		}
	}
	return all
}
