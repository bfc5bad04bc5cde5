package lock

import (
	"runtime"
	"sync"
)

const (
	// How many pipelines of each kind may be on their way to a node, each on its own connection.
	renewalLanes, otherLanes = 4, 8

	maxBatch = 256
)

// lanes sends a lone call at once. When there are more, the first gathers
// a batch and sends it for all, as soon as a lane is free.
type lanes struct {
	count int

	mu      sync.Mutex
	busy    int // lanes
	sending int // calls
	backlog []*request
	leader  bool // someone in the backlog has a lane, and is about to use it
}

func (l *lanes) send(req *request, exchange func([]*request)) {
	l.mu.Lock()
	crowded := l.busy > 0
	l.backlog = append(l.backlog, req)
	if l.appoint() {
		l.mu.Unlock()
	} else {
		req.turn = make(chan bool, 1)
		l.mu.Unlock()
		if leads := <-req.turn; !leads {
			return
		}
	}
	if crowded {
		runtime.Gosched() // callers that are about to ask can then come along
	}

	l.mu.Lock()
	// An even share, so that the server works on one batch while others travel.
	size := min(len(l.backlog), maxBatch, 1+(len(l.backlog)+l.sending)/(l.count-1))
	batch := l.backlog[:size:size]
	l.backlog, l.sending, l.leader = l.backlog[size:], l.sending+size, false
	l.wakeLeader()
	l.mu.Unlock()

	exchange(batch)

	l.mu.Lock()
	l.busy, l.sending = l.busy-1, l.sending-size
	l.wakeLeader()
	l.mu.Unlock()
	for _, other := range batch[1:] {
		other.turn <- false
	}
}

// appoint gives a free lane to the first call in the backlog, unless it has one. l.mu is held.
func (l *lanes) appoint() bool {
	if l.leader || l.busy == l.count || len(l.backlog) == 0 {
		return false
	}
	l.leader = true
	l.busy++
	return true
}

func (l *lanes) wakeLeader() {
	if l.appoint() {
		l.backlog[0].turn <- true
	}
}
