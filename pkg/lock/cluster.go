package lock

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// topology finds the node that owns a key. go-redis's cluster client knows the
// slots, but would send a script and its WAIT to different nodes, so we borrow
// its node clients and follow redirections ourselves.
type topology struct {
	seed    *redis.Client // nil if we were given a cluster client
	cluster atomic.Pointer[redis.ClusterClient]
	probed  atomic.Bool
	closed  atomic.Bool
	nodes   sync.Map // *redis.Client to *node
}

func (t *topology) node(rdb *redis.Client) *node {
	n, ok := t.nodes.Load(rdb)
	if !ok {
		n, _ = t.nodes.LoadOrStore(rdb, newNode(rdb))
	}
	return n.(*node)
}

func (t *topology) owner(ctx context.Context, key string) (*node, error) {
	cluster := t.cluster.Load()
	if cluster == nil {
		return t.node(t.seed), nil
	}
	rdb, err := cluster.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	return t.node(rdb), nil
}

// reader returns a client that sends plain commands to wherever their keys are.
func (t *topology) reader() redis.Cmdable {
	if cluster := t.cluster.Load(); cluster != nil {
		return cluster
	}
	return t.seed
}

// eachPrimary calls visit for every primary, concurrently.
func (t *topology) eachPrimary(ctx context.Context, visit func(context.Context, *redis.Client) error) error {
	if cluster := t.cluster.Load(); cluster != nil {
		return cluster.ForEachMaster(ctx, visit)
	}
	return visit(ctx, t.seed)
}

func (t *topology) known() bool { return t.probed.Load() || t.cluster.Load() != nil }

// probe finds out, once, whether the seed is part of a Cluster.
func (t *topology) probe(ctx context.Context) error {
	if t.known() {
		return nil
	}
	switch err := t.seed.ClusterSlots(ctx).Err(); { //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	case err == nil && t.seed.Options().Network != "unix":
		_, err = t.upgrade().MasterForKey(ctx, "") // loads the map of slots
		return err
	case err == nil || fromRedis(err) && !redis.IsLoadingError(err):
		t.probed.Store(true)
		return nil
	default:
		return err
	}
}

// upgrade returns the cluster client, and makes one like the seed if there is none.
func (t *topology) upgrade() *redis.ClusterClient {
	if cluster := t.cluster.Load(); cluster != nil {
		return cluster
	}
	seed := t.seed.Options()
	cluster := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:                    []string{seed.Addr},
		ContextTimeoutEnabled:    true,
		DisableRoutingPolicies:   true,
		MaintNotificationsConfig: seed.MaintNotificationsConfig,
		NewClient: func(member *redis.Options) *redis.Client {
			options := *seed
			options.Addr, options.PushNotificationProcessor = member.Addr, nil
			// The seed's "none" reads as 0 by now, which means the default. That suits the read
			// timeout: the map of slots is reloaded with no deadline, maybe from a silent node.
			options.MaxRetries = -1
			return redis.NewClient(&options)
		},
	})
	if !t.cluster.CompareAndSwap(nil, cluster) || t.closed.Load() {
		_ = cluster.Close() // it has no connections yet
	}
	return t.cluster.Load()
}

// redirection returns the node that an error sends us to, or nil.
func (t *topology) redirection(ctx context.Context, err error) (to *node, asking bool) {
	addr, moved := redis.IsMovedError(err)
	if !moved {
		if addr, asking = redis.IsAskError(err); !asking {
			return nil, false
		}
	}
	var found atomic.Pointer[redis.Client]
	// Should this fail, the caller reports the redirection, which is retried.
	_ = t.upgrade().ForEachShard(ctx, func(_ context.Context, rdb *redis.Client) error {
		if strings.EqualFold(rdb.Options().Addr, addr) {
			found.Store(rdb)
		}
		return nil
	})
	if found.Load() == nil {
		return nil, false
	}
	return t.node(found.Load()), asking
}

// stale notes that the map of slots may be out of date.
func (t *topology) stale(ctx context.Context, err error) {
	if _, moved := redis.IsMovedError(err); moved {
		t.upgrade()
	}
	if cluster := t.cluster.Load(); cluster != nil {
		cluster.ReloadState(ctx)
	}
}

func (t *topology) close() error {
	t.closed.Store(true)
	if cluster := t.cluster.Load(); cluster != nil && t.seed != nil {
		return cluster.Close()
	}
	return nil
}
