package lock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/clock"
)

// node runs scripts on one Redis process.
type node struct {
	rdb          *redis.Client
	cached       sync.Map // of the *script values that the server has seen
	survey       atomic.Pointer[survey]
	subscription atomic.Int32
	timed        atomic.Pointer[redis.Client] // rdb with the latest timeout

	// Renewals have lanes of their own, so that other calls cannot cost a lease.
	renewals, others lanes
}

func newNode(rdb *redis.Client) *node {
	return &node{rdb: rdb, renewals: lanes{count: renewalLanes}, others: lanes{count: otherLanes}}
}

// request is one run of a script.
type request struct {
	node     *node
	script   *script
	keys     []string
	args     []any
	survey   *survey         // that the script may skip
	replicas int             // how many to wait for
	inFull   bool            // the server has not seen the script after all
	asking   bool            // the slot is migrating to this node
	ctx      context.Context // always has a deadline
	rider    *request        // goes right behind this one

	turn  chan bool // true: it is for us to send; false: someone else has sent this request
	reply reply
	err   error
}

// expectCached has scripts sent by their hash alone, which makes a hand-over quicker.
// Where locks are waited for, the server has most likely seen them.
func (n *node) expectCached(scripts ...*script) {
	for _, s := range scripts {
		if _, seen := n.cached.Load(s); !seen {
			s.sha()
			n.cached.Store(s, true)
		}
	}
}

// run leaves the outcome in req.
func (n *node) run(req *request, p *place) {
	way := &n.others
	if req.script == renewScript {
		way = &n.renewals
	}
	p.send(req, func() { way.send(req, n.exchange) })
	if redis.HasErrorPrefix(req.err, "NOSCRIPT") {
		req.inFull = true
		way.send(req, n.exchange)
	}
}

// exchange sends a batch as one pipeline. WAIT speaks only for the writes of
// its own connection, so it must be part of the same one.
func (n *node) exchange(batch []*request) {
	batch = withRiders(batch)
	ctx, deadline, replicas := batch[0].ctx, time.Time{}, 0
	for _, req := range batch {
		if own, _ := req.ctx.Deadline(); own.After(deadline) {
			ctx, deadline = req.ctx, own
		}
		replicas = max(replicas, req.replicas)
	}

	pipe := n.until(deadline).Pipeline()
	results := make([]*redis.Cmd, len(batch))
	for i, req := range batch {
		if req.asking {
			pipe.Do(ctx, "asking")
		}
		if _, seen := n.cached.LoadOrStore(req.script, true); seen && !req.inFull {
			results[i] = pipe.EvalSha(ctx, req.script.sha(), req.keys, req.args...)
		} else {
			results[i] = pipe.Eval(ctx, req.script.source(), req.keys, req.args...)
		}
	}
	var wait *redis.Cmd
	if replicas > 0 {
		wait = pipe.Do(ctx, "wait", replicas, max(1, min(replicaPatience, time.Until(deadline)/2).Milliseconds()))
	}
	sent := clock.Now()
	_, failure := pipe.Exec(ctx)

	for i, req := range batch {
		req.reply, req.err = outcome(results[i], failure)
		req.reply.sent = sent
		if req.err == nil && req.replicas > 0 {
			var err error
			if req.reply.acks, err = wait.Int(); req.reply.status == statusHeld {
				req.err = err
			}
		}
	}
}

// until returns a client that gives up by the deadline, even if the caller's ignores contexts.
func (n *node) until(deadline time.Time) *redis.Client {
	if n.rdb.Options().ContextTimeoutEnabled {
		return n.rdb
	}
	timeout := max(time.Until(deadline).Truncate(time.Millisecond), time.Millisecond)
	rdb := n.timed.Load()
	if rdb == nil || rdb.Options().ReadTimeout != timeout {
		rdb = n.rdb.WithTimeout(timeout)
		n.timed.Store(rdb)
	}
	return rdb
}

func outcome(result *redis.Cmd, failure error) (reply, error) {
	// go-redis leaves commands untouched when a new connection's handshake is refused.
	if result.Err() == nil && result.Val() == nil && failure != nil {
		return reply{}, failure
	}
	if result.Err() != nil {
		return reply{}, result.Err()
	}
	return parseReply(result.Val())
}
