package transport

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// exchange sends a batch as one pipeline: the scripts, then the checks on the server, then WAIT.
// The checks must follow the scripts that they vouch for, and WAIT speaks only for its own connection.
func (n *node) exchange(pool *connPool, batch []*request) {
	start := time.Now()
	batch, deadline := unexpired(batch, start)
	if len(batch) == 0 {
		return
	}
	ctx, cancel := context.WithDeadline(context.WithoutCancel(batch[0].ctx), deadline)
	defer cancel()

	pipe := pool.until(deadline).Pipeline()
	known := n.view.Load()
	env := protocol.Env{
		Surveyed: known.surveyed != 0, Eviction: known.info.Eviction, Opens: known.epoch.Opens,
		Channel: n.wakeups.channel, Listening: n.listening(), ReceiptLife: n.ReceiptLife(),
	}
	scripts := make([]*redis.Cmd, len(batch))
	for i, req := range batch {
		if req.asking {
			pipe.Do(ctx, "asking")
		}
		scripts[i] = eval(ctx, pipe, req.op.Script(), req.inFull, req.keys, req.op.Args(env))
	}
	sent := clock.Now()
	checks := n.queueChecks(ctx, pipe, known, sent, batch)
	var wait *redis.Cmd
	awaited := n.acksToAwait(known.info)
	if awaited > 0 {
		wait = pipe.Do(ctx, "wait", awaited, max(1, n.ackTimeout(batch, deadline).Milliseconds()))
	}
	if n.redial.Load() && n.redial.Swap(false) {
		pipe.Do(ctx, "quit") // go-redis has no way to drop a pool's connections
	}
	_, _ = pipe.Exec(ctx) // each command has its own error

	var now int64
	for i, req := range batch {
		if req.err = scripts[i].Err(); req.err == nil {
			req.result.Reply, req.err = protocol.ParseReply(req.op, scripts[i].Val())
			now = max(now, req.result.Now)
		}
	}
	v, err := checks.conclude(ctx, pool, sent, now)
	acks := 0
	if wait != nil && err == nil {
		acks, err = n.readAcks(wait, awaited)
	}
	if err == nil && n.acksToAwait(v.info) > awaited { // only this reply has told us of those replicas
		err = errOutdated
	}
	n.notePace(start, err == nil && wait == nil)
	for _, req := range batch {
		if r := &req.result; req.err == nil && err == nil {
			r.Sent, r.Info, r.Epoch, r.node, r.acks = sent, v.info, v.epoch, n, acks
		} else if req.err == nil {
			req.err = err
		}
		if req.err != nil && fault.CauseOf(req.err) == fault.ReadOnly {
			n.redial.Store(true)
		}
	}
}

// unexpired leaves out the requests whose senders have given up, and returns the latest deadline of the others.
func unexpired(batch []*request, now time.Time) (live []*request, deadline time.Time) {
	expired := func(req *request) bool { return !req.deadline.After(now) }
	for _, req := range batch {
		if expired(req) {
			req.err = fault.ErrNoAnswer
		} else if req.deadline.After(deadline) {
			deadline = req.deadline
		}
	}
	if slices.ContainsFunc(batch, expired) {
		batch = slices.DeleteFunc(slices.Clone(batch), expired)
	}
	return batch, deadline
}

func eval(ctx context.Context, pipe redis.Pipeliner, script *protocol.Script, inFull bool, keys []string, args []any) *redis.Cmd {
	if inFull {
		return pipe.Eval(ctx, script.Source(), keys, args...)
	}
	return pipe.EvalSha(ctx, script.Hash(), keys, args...)
}
