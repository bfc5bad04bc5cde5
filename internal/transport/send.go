package transport

import (
	"context"
	"math"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

const (
	// quickReply is a round trip so short that passing a call to a worker and back is a large part of its cost.
	quickReply = time.Millisecond
	// directTimeout bounds a call on its caller's goroutine, where the end of a context cannot interrupt it.
	directTimeout = 50 * time.Millisecond
	// A user who has set a timeout above patientTimeout expects stalls, and would not want a connection dropped for a short one.
	patientTimeout = 5 * time.Second
)

// A call is one run of a script.
type call struct {
	op       protocol.Op
	keys     []string
	ctx      context.Context // for its values
	deadline time.Time
	inFull   bool // the server has not seen the script
	asking   bool // the slot is migrating to this node
}

// A request is a call on its way.
type request struct {
	call
	result Result
	err    error

	done  chan struct{} // receives once result and err are set
	timer *time.Timer
}

func newRequest() *request {
	return &request{done: make(chan struct{}, 1), timer: time.NewTimer(math.MaxInt64)}
}

// send waits for the reply until the call's deadline, or until its context ends. The call goes out all the same.
func (n *node) send(c call) (Result, error) {
	req := n.requests.Get().(*request)
	req.call = c
	if !n.sendDirect(req) && !n.sendBatched(req) {
		return Result{}, fault.ErrNoAnswer // a worker still has req, so it is not reused
	}
	result, err := req.result, req.err
	*req = request{done: req.done, timer: req.timer}
	n.requests.Put(req)
	return result, err
}

// sendBatched passes req to a worker, and reports whether that was done with it in time.
func (n *node) sendBatched(req *request) bool {
	n.batcherFor(req.op).add(req)
	req.timer.Reset(time.Until(req.deadline))
	defer req.timer.Stop()
	select {
	case <-req.done:
		return true
	case <-req.timer.C:
	case <-req.ctx.Done():
	}
	return false
}

// sendDirect makes a lone call on the caller's goroutine if the server has just been quick, and reports whether it did.
// Should the server be slow now, the call fails with time left, and its retry goes through a worker.
func (n *node) sendDirect(req *request) bool {
	if !suitsDirect(req.op) || n.config.Timeout > patientTimeout {
		return false
	}
	now := time.Now()
	limit := now.Add(directTimeout)
	if now.Sub(time.Unix(0, n.quickAt.Load())) > directTimeout || req.deadline.Sub(limit) < directTimeout {
		return false
	} else if end, ok := req.ctx.Deadline(); ok && end.Before(limit) {
		return false
	}
	return n.others.ifIdle(func() {
		req.deadline = limit
		n.exchange(n.pool(), []*request{req})
	})
}

// suitsDirect picks the calls of a brief hold. Such a hold ends in a release, whose receipt turns away any copy that we gave up on.
func suitsDirect(op protocol.Op) bool {
	switch op := op.(type) {
	case protocol.Acquire:
		return !op.Detached
	case protocol.Release:
		return true
	}
	return false
}

// notePace is told of each pipeline that has ended. One that failed or had a WAIT says nothing good about the next.
func (n *node) notePace(start time.Time, plain bool) {
	if plain && time.Since(start) < quickReply {
		n.quickAt.Store(start.UnixNano())
	} else {
		n.quickAt.Store(0)
	}
}
