package transport

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/clock"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

const (
	// Window is for how long a new epoch grants nothing, from its start and from each
	// call of a holder that has yet to reclaim its lock. A live holder renews twice in that time.
	Window = 2 * time.Second
	// infoLife is how long INFO is good for. Asking costs as much as the rest of a grant.
	infoLife = time.Second
)

// These make Attempt send its script again.
var (
	errOutdated        = errors.New("the reply was not checked against the server as it is")
	errMarkerElsewhere = errors.New("the epoch marker's slot is on another node")
)

// A view is what a node last said of itself.
type view struct {
	info     protocol.ServerInfo
	surveyed clock.Time // when INFO was asked; 0 if never
	text     string     // of the marker
	epoch    protocol.Epoch
}

func (v *view) stale(now clock.Time) bool { return v.surveyed == 0 || now > v.surveyed.Add(infoLife) }

// A marker is where a node keeps its epoch.
type marker struct {
	n      int
	keys   []string
	script *protocol.Script
}

func (n *node) newMarker(number int) *marker {
	key := protocol.EpochKey(n.config.Prefix, number)
	return &marker{number, []string{key}, protocol.EpochScript(n.rdb.Options().DB, key)}
}

// moveMarker replaces old with a marker on the same Cluster node as the lock's key, unless another call has done so.
// All clients must come to the same one, since it remembers the node's replicas.
func (n *node) moveMarker(ctx context.Context, deadline time.Time, old *marker, lockKey string) error {
	number, err := await(ctx, deadline, func(ctx context.Context) (int, error) {
		return n.firstBeside(ctx, lockKey, old.n, func(i int) string { return protocol.EpochKey(n.config.Prefix, i) })
	})
	if err == nil {
		n.marker.CompareAndSwap(old, n.newMarker(number))
	}
	return err
}

// checks are the commands that follow a batch's scripts, and vouch for them.
type checks struct {
	node   *node
	marker *marker
	before *view
	epoch  *redis.Cmd       // nil if the batch needs no check
	info   *redis.StringCmd // nil if the last one is still good
}

func (n *node) queueChecks(ctx context.Context, pipe redis.Pipeliner, known *view, now clock.Time, batch []*request) checks {
	c := checks{node: n, marker: n.marker.Load(), before: known}
	stale := known.stale(now)
	if stale || slices.ContainsFunc(batch, func(req *request) bool { return req.op.Script().Effect != protocol.Frees }) {
		// Renewals and reclaims have batches of their own, so the first call speaks for all.
		c.epoch = eval(ctx, pipe, c.marker.script, false, c.marker.keys, stayClosed(batch[0].op, known.epoch))
	}
	if stale {
		c.info = pipe.Info(ctx)
	}
	return c
}

// stayClosed returns the arguments with which a holder keeps a new epoch from opening, or nil for any other call.
// A renewal does so only in an epoch that is news to its client, whose reclaims are then some round trips away.
func stayClosed(op protocol.Op, known protocol.Epoch) []any {
	stay := protocol.EpochUpdate{Window: Window, Stay: true}
	if _, reclaims := op.(protocol.Reclaim); reclaims {
		return stay.Args()
	} else if op.Script().Effect != protocol.Keeps || known.Since == 0 {
		return nil
	}
	stay.Known = known.Since
	return stay.Args()
}

// conclude returns the view that vouches for the batch. now is the latest time in its replies, or 0.
// If the marker is not that of the process that answered, it begins a new epoch, and the scripts must run again.
func (c checks) conclude(ctx context.Context, pool *connPool, sent clock.Time, now int64) (*view, error) {
	if c.epoch == nil {
		return c.before, nil
	}
	text, err := c.epoch.Text()
	if err == nil && c.info == nil && text == c.before.text && !c.before.markerNeedsWork(now) {
		return c.before, nil
	}
	cold := err != nil && fault.CauseOf(err) == fault.NoScript
	if err != nil && !cold {
		return nil, markerError(err)
	}

	v := &view{info: c.before.info, surveyed: c.before.surveyed, text: text, epoch: protocol.ParseEpoch(text)}
	if c.info == nil {
		if old := c.before.epoch; !cold && v.epoch.Since == old.Since && v.epoch.RunID == old.RunID && !v.markerNeedsWork(now) {
			c.node.publish(v)
			return v, nil
		}
		c.node.expireInfo()
		return nil, errOutdated
	}
	if err := c.info.Err(); err != nil && fault.CauseOf(err) != fault.Denied && fault.CauseOf(err) != fault.Refused {
		return nil, err
	}
	v.info, v.surveyed = protocol.ParseInfo(c.info.Val()), sent
	if v.info.Role == "slave" {
		return v, nil
	}

	vouches := !cold && v.isCurrent(now)
	if cold || v.markerNeedsWork(now) {
		if err := c.update(ctx, pool, v, cold && v.info.RunID == "", now); err != nil {
			return nil, markerError(err)
		}
	}
	if c.node.publish(v); !vouches {
		return nil, errOutdated
	}
	return v, nil
}

func markerError(err error) error {
	if fault.CauseOf(err) == fault.Redirected {
		return errMarkerElsewhere
	}
	return err
}

// isCurrent reports whether the marker belongs to this process and its clock.
func (v *view) isCurrent(now int64) bool {
	return v.epoch.Since != 0 && (v.info.RunID == "" || v.info.RunID == v.epoch.RunID) && (now == 0 || v.epoch.Since <= now)
}

func (v *view) markerNeedsWork(now int64) bool {
	replicas, short := v.replicasToRemember(now)
	clockWentBack := now != 0 && v.epoch.Short > now && v.info.Role != "" // which would prolong the hold-off
	return !v.isCurrent(now) || clockWentBack || short != (v.epoch.Short != 0) || !slices.Equal(replicas, v.epoch.Replicas)
}

// replicasToRemember keeps missing replicas in the marker until the hold-off is over.
func (v *view) replicasToRemember(now int64) (replicas []string, short bool) {
	over := v.epoch.Short != 0 && now >= v.epoch.Short+HoldOff.Milliseconds()
	switch {
	case v.info.Role == "": // INFO is denied
		return v.epoch.Replicas, v.epoch.Short != 0
	case v.isCurrent(now) && len(v.info.Replicas) < len(v.epoch.Replicas) && !over:
		return v.epoch.Replicas, true
	}
	return v.info.Replicas, false
}

func (c checks) update(ctx context.Context, pool *connPool, v *view, forgot bool, now int64) (err error) {
	update := protocol.EpochUpdate{RunID: v.info.RunID, Forgot: forgot, Window: Window}
	if v.info.Intact {
		update.Window = 0
	}
	// With a cold script we have not seen the marker, and must not replace the replicas that it remembers.
	update.SetReplicas = v.info.Role != "" && c.epoch.Err() == nil
	update.Replicas, update.Short = v.replicasToRemember(now)

	deadline, _ := ctx.Deadline()
	v.text, err = pool.until(deadline).Eval(ctx, c.marker.script.Source(), c.marker.keys, update.Args()...).Text()
	v.epoch = protocol.ParseEpoch(v.text)
	return err
}

// publish makes v the node's view. A new epoch may mean another process, so the subscription starts afresh too.
func (n *node) publish(v *view) {
	if old := n.view.Swap(v); old.epoch.Since != v.epoch.Since {
		if old.epoch.Since != 0 {
			n.unsubscribe()
		}
		if n.reached.Load() { // or else we hold nothing yet
			n.config.OnNewEpoch()
		}
	}
}

// expireInfo has the next pipeline ask for INFO.
func (n *node) expireInfo() {
	v := *n.view.Load()
	v.surveyed = min(v.surveyed, clock.Now().Add(-2*infoLife))
	n.view.Store(&v)
}

// Outdated reports whether the server that gave r is known to have begun another epoch since.
func (r *Result) Outdated() bool {
	return r.node != nil && r.node.view.Load().epoch.Since != r.Epoch.Since
}
