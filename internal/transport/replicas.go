package transport

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

const (
	replicaTimeout = 500 * time.Millisecond
	// HoldOff is for how long a primary that has lost a replica grants nothing, unless the replica can be accounted for.
	// It may have been promoted, and the user's address needs a while to follow.
	HoldOff = 30 * time.Second
)

// A ReplicaSet is the most replicas that a holder has known one primary to have.
// It never shrinks there: a primary whose replicas have gone may have been replaced by one of them.
type ReplicaSet struct {
	runID string
	addrs []string
}

func (s ReplicaSet) after(r Result) ReplicaSet {
	now := ReplicaSet{r.Info.RunID, r.Info.Replicas}
	if len(r.Epoch.Replicas) > len(now.addrs) && r.Info.Role != "" {
		now.addrs = r.Epoch.Replicas
	}
	if s.runID == now.runID && len(s.addrs) > len(now.addrs) {
		return s
	}
	return now
}

// acksToAwait goes by the replicas that are there now: waiting for others only takes time.
func (d *Deployment) acksToAwait(info protocol.ServerInfo) int {
	switch {
	case d.config.Replicas != 0:
		return max(d.config.Replicas, 0)
	case d.config.Witness != nil && info.Role == "": // INFO is denied or yet to be asked, but a Sentinel group has replicas
		return 1
	}
	return len(info.Replicas)
}

// ackTimeout returns for how long a batch waits for replicas. A renewal has a third of its lease
// before the work is stopped, and keeps half of that for asking a replica that has not confirmed.
func (d *Deployment) ackTimeout(batch []*request, deadline time.Time) time.Duration {
	timeout := min(replicaTimeout, time.Until(deadline)/2)
	for _, req := range batch {
		if renewal, ok := req.op.(interface{ Lease() time.Duration }); ok && d.asksReplicas() {
			timeout = min(timeout, renewal.Lease()/6)
		}
	}
	return timeout
}

func (n *node) readAcks(wait *redis.Cmd, awaited int) (int, error) {
	acks, err := wait.Int()
	if err != nil && fault.CauseOf(err) == fault.Denied {
		return 0, fault.Also(err, fault.ErrNoWait)
	}
	if acks < awaited {
		n.expireInfo()
	}
	return acks, err
}

// NeedsNoAck reports whether a grant on the server of r counts without a word from replicas or sentinels.
func (d *Deployment) NeedsNoAck(r *Result) bool {
	return d.config.Replicas == NoReplicas || d.config.Replicas == 0 && d.config.Witness == nil && len(r.Replicas.addrs) == 0
}

// asksReplicas reports whether rlock must find out by itself if a primary has been replaced.
func (d *Deployment) asksReplicas() bool { return d.config.Replicas == 0 && d.config.Witness == nil }

// holdOff returns an error while the primary may have been replaced by a replica that has left it.
func (d *Deployment) holdOff(ctx context.Context, r Result) error {
	if !d.asksReplicas() || r.Epoch.Short == 0 || r.Now >= r.Epoch.Short+HoldOff.Milliseconds() || r.Info.Role == "" {
		return nil
	}
	return r.node.accountFor(ctx, r, missing(r.Epoch.Replicas, r.Info.Replicas))
}

func missing(expected, online []string) []string {
	return slices.DeleteFunc(slices.Clone(expected), func(addr string) bool { return slices.Contains(online, addr) })
}

// confirmGrant returns an error unless every replica that could be promoted has the grant.
func (d *Deployment) confirmGrant(ctx context.Context, r Result) (replicated bool, err error) {
	switch {
	case r.Status == protocol.Waiting && d.config.Witness != nil && r.acks < max(len(r.Info.Replicas), 1):
		d.config.Witness(ctx, r.Info.RunID, false) // or we could queue on a primary that has been replaced
		return false, nil
	case r.Status != protocol.Held:
		return false, nil
	case !d.asksReplicas():
		return true, d.confirmAsConfigured(ctx, protocol.Grants, r)
	case r.acks < len(r.Info.Replicas):
		return false, shortfall(r.acks, len(r.Info.Replicas))
	}
	return r.acks >= len(r.Replicas.addrs), nil
}

// confirmChange does the same for a lock that is already held. A replica that
// cannot be promoted just now is no reason to stop a job, or to keep one from ending.
func (d *Deployment) confirmChange(ctx context.Context, effect protocol.Effect, r Result) (replicated bool, err error) {
	switch {
	case !d.asksReplicas():
		return true, d.confirmAsConfigured(ctx, effect, r)
	case r.acks >= len(r.Replicas.addrs):
		if effect == protocol.Keeps {
			r.node.meet(r.Info.Replicas)
		}
		return true, nil
	}
	suspects := r.Replicas.addrs // WAIT does not say which one has failed to confirm
	if r.acks >= len(r.Info.Replicas) {
		suspects = missing(suspects, r.Info.Replicas)
	}
	err = r.node.accountFor(ctx, r, suspects)
	if err == nil || isReplaced(err) || r.acks == 0 && effect == protocol.Keeps {
		return false, err
	}
	if effect == protocol.Keeps {
		d.config.OnTrouble(err)
	}
	return false, nil
}

// confirmAsConfigured goes by a number of replicas that the user chose, or by sentinels.
func (d *Deployment) confirmAsConfigured(ctx context.Context, effect protocol.Effect, r Result) error {
	needed := d.config.Replicas
	if needed == 0 {
		needed = max(len(r.Replicas.addrs), d.acksToAwait(r.Info))
	}
	if needed == NoReplicas || needed > 0 && r.acks >= needed {
		return nil
	}
	// A new primary has no replica for some seconds. A release need not wait for one, since losing it would only keep a lock too long.
	replicated := r.acks > 0 || effect == protocol.Frees && needed == 0
	// The witness is asked in any case: that is how a connection to an old primary gets dropped.
	if d.config.Witness != nil && d.config.Witness(ctx, r.Info.RunID, replicated) && d.config.Replicas == 0 {
		return nil
	}
	if needed == 0 {
		return fault.Errorf(fault.ErrUnconfirmed, "the primary has no replica, and its sentinels do not vouch for it")
	}
	return shortfall(r.acks, needed)
}

func shortfall(acks, needed int) error {
	return fault.Errorf(fault.ErrUnconfirmed, "%d of %d required replicas confirmed the lock", acks, needed)
}

// accountFor asks replicas directly, and returns an error unless none of them can be a primary now.
func (n *node) accountFor(ctx context.Context, r Result, addrs []string) error {
	type answer struct {
		addr string
		role role
	}
	answers := make(chan answer, len(addrs))
	for _, addr := range addrs {
		go func() { answers <- answer{addr, n.roleAt(ctx, addr, r.Info.RunID)} }()
	}
	var unheard []string
	for range addrs {
		switch a := <-answers; a.role {
		case promoted:
			return fault.Errorf(fault.ErrReplaced, "its replica %s is a primary now, so it has been replaced", a.addr)
		case silent:
			unheard = append(unheard, a.addr)
		}
	}
	if len(unheard) > 0 {
		slices.Sort(unheard)
		return fault.Errorf(fault.ErrUnconfirmed, "its replica %s does not answer, and may have been promoted in its place", strings.Join(unheard, ", "))
	}
	return nil
}
