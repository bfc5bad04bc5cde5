package lock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lanes is how many pipelines may be on their way to a node at once, each on a connection of its own.
	lanes    = 4
	maxBatch = 256
)

// node runs scripts on one Redis process. A call goes out at once if a lane is
// free. Otherwise it joins a batch, which one of its callers sends for all.
type node struct {
	rdb          *redis.Client
	cached       sync.Map // of the *script values that the server has seen
	survey       atomic.Pointer[survey]
	subscription atomic.Int32

	mu      sync.Mutex
	busy    int // lanes
	backlog []*request
}

// request is one run of a script.
type request struct {
	script   *script
	keys     []string
	args     []any
	replicas int  // how many to wait for
	asking   bool // the slot is migrating to this node
	ctx      context.Context
	deadline time.Time // of ctx

	turn  chan []*request // receives nil when the request is done, or a batch to send
	reply reply
	err   error
}

func (n *node) run(req *request) (reply, error) {
	n.send(req)
	if redis.HasErrorPrefix(req.err, "NOSCRIPT") {
		n.cached.Clear()
		n.send(req)
	}
	return req.reply, req.err
}

func (n *node) send(req *request) {
	batch := []*request{req}
	n.mu.Lock()
	if n.busy < lanes {
		n.busy++
		n.mu.Unlock()
	} else {
		req.turn = make(chan []*request, 1)
		n.backlog = append(n.backlog, req)
		n.mu.Unlock()
		if batch = <-req.turn; batch == nil {
			return
		}
	}
	n.exchange(batch)
	n.passLaneOn()
	for _, other := range batch[1:] {
		other.turn <- nil
	}
}

func (n *node) passLaneOn() {
	n.mu.Lock()
	defer n.mu.Unlock()
	size := min(len(n.backlog), maxBatch)
	if size == 0 {
		n.busy--
		n.backlog = nil
		return
	}
	batch := n.backlog[:size:size]
	n.backlog = n.backlog[size:]
	batch[0].turn <- batch
}

// exchange sends a batch as one pipeline. WAIT speaks only for the writes of
// its own connection, so it must be part of the same one.
func (n *node) exchange(batch []*request) {
	ctx, deadline, replicas := batch[0].ctx, batch[0].deadline, 0
	for _, req := range batch {
		if req.deadline.After(deadline) {
			ctx, deadline = req.ctx, req.deadline
		}
		replicas = max(replicas, req.replicas)
	}

	pipe := n.rdb.Pipeline()
	results := make([]*redis.Cmd, len(batch))
	for i, req := range batch {
		if req.asking {
			pipe.Do(ctx, "asking")
		}
		if _, seen := n.cached.LoadOrStore(req.script, true); seen {
			results[i] = pipe.EvalSha(ctx, req.script.sha(), req.keys, req.args...)
		} else {
			results[i] = pipe.Eval(ctx, req.script.source(), req.keys, req.args...)
		}
	}
	var wait *redis.Cmd
	if replicas > 0 {
		wait = pipe.Do(ctx, "wait", replicas, max(1, min(replicaPatience, time.Until(deadline)/2).Milliseconds()))
	}
	_, failure := pipe.Exec(ctx)

	for i, req := range batch {
		req.reply, req.err = outcome(results[i], failure)
		if req.err == nil && req.replicas > 0 {
			var err error
			if req.reply.acks, err = wait.Int(); req.reply.status == statusHeld {
				req.err = err
			}
		}
	}
}

func outcome(result *redis.Cmd, failure error) (reply, error) {
	// go-redis leaves commands untouched when a new connection's handshake is refused.
	if result.Err() == nil && result.Val() == nil && failure != nil {
		return reply{}, failure
	}
	values, err := result.Slice()
	if err != nil {
		return reply{}, err
	}
	return parseReply(values)
}
