package transport

import (
	"context"
	"errors"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// A Result is a script's reply, and what is known of the server that gave it.
type Result struct {
	protocol.Reply
	Sent  clock.Time // every deadline counts from here
	Info  protocol.ServerInfo
	Epoch protocol.Epoch

	// Closed says why the server grants nothing for now. Nobody may act on this reply yet, and so far it may be undone.
	Closed error
	// Replicas is what the holder passes with its next call.
	Replicas ReplicaSet
	// Replicated means that every one of them has the write, so that it would survive their promotion.
	Replicated bool

	node *node
	acks int
}

// Run makes a call, and repeats it through transient faults for as long as the budget allows.
func (d *Deployment) Run(ctx context.Context, budget time.Duration, op protocol.Op, known ReplicaSet) (r Result, err error) {
	err = d.Retry(ctx, budget, func(deadline time.Time) error {
		r, err = d.Attempt(ctx, deadline, op, known)
		return err
	})
	return r, err
}

// maxRounds bounds the times that one attempt sends its script: after a redirection, a
// cold script cache, or news about the server that the reply should have been checked against.
const maxRounds = 8

// Attempt makes a call once. If the error is about replicas, the Result still says what the primary did.
func (d *Deployment) Attempt(ctx context.Context, deadline time.Time, op protocol.Op, known ReplicaSet) (Result, error) {
	keys := op.Keys()
	n, err := d.owner(ctx, deadline, keys[0])
	if err != nil {
		return Result{}, explain(err)
	}
	var asking, inFull bool
	for range maxRounds {
		marker := n.marker.Load()
		r, err := n.send(call{op: op, keys: keys, ctx: ctx, deadline: deadline, asking: asking, inFull: inFull})
		switch {
		case err == nil:
			d.reached.Store(true)
			d.learnTopology(r, r.Status == protocol.Waiting || op.Script().Effect == protocol.Keeps)
			return d.check(ctx, deadline, op.Script().Effect, r, known)
		case errors.Is(err, errOutdated):
		case errors.Is(err, errMarkerElsewhere):
			if err := n.moveMarker(ctx, deadline, marker, keys[0]); err != nil {
				return Result{}, explain(err)
			}
		case fault.CauseOf(err) == fault.NoScript:
			inFull = true
		default:
			if n, asking = d.redirect(ctx, deadline, n, err); n == nil {
				return Result{}, explain(err)
			}
		}
	}
	return Result{}, fault.ErrUnsettled
}

// check decides whether a reply can be believed.
func (d *Deployment) check(ctx context.Context, deadline time.Time, effect protocol.Effect, r Result, known ReplicaSet) (Result, error) {
	r.Replicas = known.after(r)
	if r.Info.Role == "slave" { // a script that only read has worked there
		r.node.redial.Store(true)
		return Result{}, fault.ErrReplica
	}
	if r.Now != 0 && r.Now < r.Epoch.Opens {
		r.Closed = fault.ErrStarting
	}
	if r.Info.ActiveActive && effect == protocol.Grants {
		return r, fault.ErrActiveActive
	} else if r.Replicated = d.NeedsNoAck(&r); r.Replicated {
		return r, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var err error
	switch {
	case r.Status == protocol.Missing || r.Status == protocol.Lapsed || r.Status == protocol.Pong:
	case effect != protocol.Grants:
		r.Replicated, err = d.confirmChange(ctx, effect, r)
	case r.Closed == nil:
		if r.Closed = d.holdOff(ctx, r); r.Closed == nil {
			r.Replicated, err = d.confirmGrant(ctx, r)
		}
	}
	if errors.Is(err, fault.ErrUnconfirmed) || errors.Is(r.Closed, fault.ErrUnconfirmed) {
		r.node.redial.Store(true)
	}
	return r, err
}

// Ping has every primary's epoch checked, as any call would.
func (d *Deployment) Ping(ctx context.Context, budget time.Duration) error {
	return d.Retry(ctx, budget, func(deadline time.Time) error {
		keys, err := await(ctx, deadline, d.keyOnEachPrimary)
		if err != nil {
			return err
		}
		failures := make(chan error, len(keys))
		for _, key := range keys {
			go func() {
				_, err := d.Attempt(ctx, deadline, protocol.Ping{Key: key}, ReplicaSet{})
				failures <- err
			}()
		}
		for range keys {
			err = errors.Join(err, <-failures)
		}
		return err
	})
}
