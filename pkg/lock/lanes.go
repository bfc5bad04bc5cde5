package lock

import "sync"

const (
	// maxLanes is how many pipelines of one kind may be on their way to a node, each on its own connection.
	maxLanes = 4
	maxBatch = 256
)

// lanes sends a call at once if one of them is free. Otherwise the call
// joins a batch, which one of its callers sends for all.
type lanes struct {
	mu      sync.Mutex
	busy    int
	backlog []*request
}

func (l *lanes) send(req *request, exchange func([]*request)) {
	batch := []*request{req}
	l.mu.Lock()
	if l.busy < maxLanes {
		l.busy++
		l.mu.Unlock()
	} else {
		req.turn = make(chan []*request, 1)
		l.backlog = append(l.backlog, req)
		l.mu.Unlock()
		if batch = <-req.turn; batch == nil {
			return
		}
	}
	exchange(batch)
	l.passLaneOn()
	for _, other := range batch[1:] {
		other.turn <- nil
	}
}

func (l *lanes) passLaneOn() {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := min(len(l.backlog), maxBatch)
	if size == 0 {
		l.busy--
		l.backlog = nil
		return
	}
	batch := l.backlog[:size:size]
	l.backlog = l.backlog[size:]
	batch[0].turn <- batch
}
