// Package transport carries scripts to one Redis deployment: a server, a primary with its
// replicas, or a whole Cluster. It batches them, follows redirections, repeats them through
// transient faults, and decides whether a reply can be believed.
//
// One call goes through retry.go, call.go, cluster.go, send.go, batcher.go and exchange.go. Its reply
// is then checked against the epoch marker (view.go) and the replicas (replicas.go).
// Holders whose connections have died get new ones from lifeline.go.
package transport

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
)

// NoReplicas as [Config.Replicas] waits for none.
const NoReplicas = -1

// Config is the part of lock.Config that concerns the way to the server.
type Config struct {
	Prefix   string
	Timeout  time.Duration
	Replicas int
	Witness  func(ctx context.Context, runID string, replicated bool) bool

	OnTrouble  func(error) // a call is delayed, or a holder is in danger
	OnNewEpoch func()      // a server may have forgotten its holders
}

// A Deployment is safe for concurrent use.
type Deployment struct {
	topology
	config  Config
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	wakeups *wakeups
	reached atomic.Bool // it has answered at least once
}

// New returns a Deployment on rdb. It does not connect yet.
func New(rdb redis.UniversalClient, config Config) (*Deployment, error) {
	d := &Deployment{config: config, wakeups: newWakeups()}
	switch rdb := rdb.(type) {
	case *redis.Client:
		d.seed = rdb
	case *redis.ClusterClient:
		d.cluster.Store(rdb)
	default: // a Ring moves keys when a shard fails, and would grant a lock twice
		return nil, fault.Errorf(fault.ErrInvalid, "locks need a *redis.Client or a *redis.ClusterClient, not %T", rdb)
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.newNode = func(rdb *redis.Client) *node { return newNode(d, rdb) }
	return d, nil
}

// Timeout returns how long one call may take, retries included.
func (d *Deployment) Timeout() time.Duration { return d.config.Timeout }

// ReceiptLife returns for how long a server answers a replay as it did the first call.
func (d *Deployment) ReceiptLife() time.Duration { return d.config.Timeout + time.Second }

// Close ends all that runs in the background. The client that New was given stays open.
func (d *Deployment) Close() error {
	d.cancel()
	return d.closeCluster()
}
