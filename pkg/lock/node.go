package lock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// node runs scripts on one Redis process.
type node struct {
	rdb          *redis.Client
	cached       sync.Map // of the *script values that the server has seen
	survey       atomic.Pointer[survey]
	subscription atomic.Int32

	// Renewals have lanes of their own, so that other calls cannot cost a lease.
	renewals, others lanes
}

// request is one run of a script.
type request struct {
	script   *script
	keys     []string
	args     []any
	replicas int             // how many to wait for
	inFull   bool            // the server has not seen the script after all
	asking   bool            // the slot is migrating to this node
	ctx      context.Context // always has a deadline

	turn  chan bool // true: send the next batch; false: someone else has sent this request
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

func (n *node) run(req *request) (reply, error) {
	way := &n.others
	if req.script == renewScript {
		way = &n.renewals
	}
	way.send(req, n.exchange)
	if redis.HasErrorPrefix(req.err, "NOSCRIPT") {
		req.inFull = true
		way.send(req, n.exchange)
	}
	return req.reply, req.err
}

// exchange sends a batch as one pipeline. WAIT speaks only for the writes of
// its own connection, so it must be part of the same one.
func (n *node) exchange(batch []*request) {
	ctx, deadline, replicas := batch[0].ctx, time.Time{}, 0
	for _, req := range batch {
		if own, _ := req.ctx.Deadline(); own.After(deadline) {
			ctx, deadline = req.ctx, own
		}
		replicas = max(replicas, req.replicas)
	}

	rdb := n.rdb
	if !rdb.Options().ContextTimeoutEnabled {
		rdb = rdb.WithTimeout(max(time.Until(deadline), time.Millisecond))
	}
	pipe := rdb.Pipeline()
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
