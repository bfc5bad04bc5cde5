package transport

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// A topology finds the node that owns a key. go-redis's cluster client knows the
// slots, but would send a script and its WAIT to different nodes, so we borrow
// its node clients and follow redirections ourselves.
//
// The user's own address, the seed, is used for as long as it serves. A node
// behind a port mapping announces an address that we cannot reach.
type topology struct {
	seed     *redis.Client // nil if we were given a cluster client
	cluster  atomic.Pointer[redis.ClusterClient]
	bySlots  atomic.Bool // calls go where the cluster client says, and not to the seed
	detected atomic.Bool // we know whether the seed is part of a Cluster
	busy     atomic.Bool // finding that out
	closed   atomic.Bool
	nodes    sync.Map // *redis.Client to *node
	newNode  func(*redis.Client) *node
}

func (t *topology) node(rdb *redis.Client) *node {
	n, ok := t.nodes.Load(rdb)
	if !ok {
		n, _ = t.nodes.LoadOrStore(rdb, t.newNode(rdb))
	}
	return n.(*node)
}

func (t *topology) usesSeed() bool { return t.seed != nil && !t.bySlots.Load() }

func (t *topology) owner(ctx context.Context, deadline time.Time, key string) (*node, error) {
	if t.usesSeed() {
		return t.node(t.seed), nil
	}
	rdb, err := await(ctx, deadline, func(ctx context.Context) (*redis.Client, error) { return t.cluster.Load().MasterForKey(ctx, key) })
	if err != nil {
		t.failed(ctx, false, err)
		return nil, mapError(err)
	}
	return t.node(rdb), nil
}

// mapError marks as transient what the cluster client says of a map that has a gap, as during a failover.
func mapError(err error) error {
	if err != nil && fault.CauseOf(err) == fault.Unknown && !errors.Is(err, redis.ErrClosed) {
		return fault.Also(err, fault.ErrUnsettled)
	}
	return err
}

// reader returns a client that sends plain commands to wherever their keys are.
func (t *topology) reader() redis.Cmdable {
	if t.usesSeed() {
		return t.seed
	}
	return t.cluster.Load()
}

// primaries returns a client for each primary.
func (t *topology) primaries(ctx context.Context) (all []*redis.Client, err error) {
	if err := t.detect(ctx); err != nil {
		return nil, err
	}
	if cluster := t.cluster.Load(); cluster != nil {
		var mu sync.Mutex
		err = cluster.ForEachMaster(ctx, func(_ context.Context, rdb *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			all = append(all, rdb)
			return nil
		})
	}
	if len(all) <= 1 && t.usesSeed() {
		return []*redis.Client{t.seed}, nil
	}
	return all, err
}

// searchLimit bounds a search for a key in a node's slots. Every slot has a number below it.
const searchLimit = 1 << 17

// firstBeside returns the first number, other than skip, whose key is on the same node as other.
func (t *topology) firstBeside(ctx context.Context, other string, skip int, key func(int) string) (int, error) {
	cluster := t.upgrade()
	cluster.ReloadState(ctx)
	owner, err := cluster.MasterForKey(ctx, other)
	for i := 0; err == nil && i < searchLimit; i++ {
		var rdb *redis.Client
		if rdb, err = cluster.MasterForKey(ctx, key(i)); rdb == owner && i != skip {
			return i, nil
		}
	}
	return 0, cmp.Or(mapError(err), fault.ErrUnsettled)
}

// KeyOnEachPrimary returns one of the given keys for each primary that has any of them.
func (d *Deployment) KeyOnEachPrimary(ctx context.Context, key func(int) string) ([]string, error) {
	primaries, err := d.primaries(ctx)
	if err != nil || len(primaries) == 1 {
		return []string{key(0)}, err
	}
	var keys []string
	seen := map[*redis.Client]bool{}
	for i := 0; i < 100*len(primaries) && len(keys) < len(primaries); i++ {
		rdb, err := d.cluster.Load().MasterForKey(ctx, key(i))
		if err != nil {
			return nil, err
		}
		if !seen[rdb] {
			seen[rdb], keys = true, append(keys, key(i))
		}
	}
	return keys, nil
}

// PrimaryOf returns a client for the primary that serves a key: the seed, if there is no other. It closes with d.
func (d *Deployment) PrimaryOf(ctx context.Context, key string) (*redis.Client, error) {
	primaries, err := d.primaries(ctx)
	if err != nil {
		return nil, err
	} else if len(primaries) == 1 {
		return primaries[0], nil
	}
	return d.cluster.Load().MasterForKey(ctx, key)
}

func (d *Deployment) keyOnEachPrimary(ctx context.Context) ([]string, error) {
	return d.KeyOnEachPrimary(ctx, func(i int) string { return protocol.EpochKey(d.config.Prefix, i) })
}

// learnTopology finds the rest of a Cluster while the node that we know is still alive. It does so in the
// background, and only for a caller that is staying for a while or whose server has said that it is one.
func (d *Deployment) learnTopology(r Result, staying bool) {
	switch {
	case d.detected.Load() || d.seed == nil:
	case r.Info.Mode != "" && r.Info.Mode != "cluster":
		d.detected.Store(true)
	case (r.Info.Mode != "" || staying) && d.busy.CompareAndSwap(false, true):
		go func() {
			defer d.busy.Store(false)
			ctx, cancel := context.WithTimeout(d.ctx, d.config.Timeout)
			defer cancel()
			_ = d.detect(ctx) // the next reply has us try again
		}()
	}
}

// detect finds out, once, whether the seed is part of a Cluster.
func (t *topology) detect(ctx context.Context) error {
	if t.seed == nil || t.detected.Load() {
		return nil
	}
	err := t.seed.ClusterSlots(ctx).Err() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err == nil && t.seed.Options().Network != "unix" {
		_, err = t.upgrade().MasterForKey(ctx, "") // loads the map of slots
	} else if cause := fault.CauseOf(err); cause == fault.Refused || cause == fault.Denied {
		err = nil
	}
	t.detected.Store(err == nil)
	return err
}

// upgrade returns the cluster client, and makes one like the seed if there is none.
func (t *topology) upgrade() *redis.ClusterClient {
	if cluster := t.cluster.Load(); cluster != nil {
		return cluster
	}
	cluster := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:                    []string{t.seed.Options().Addr},
		TLSConfig:                t.seed.Options().TLSConfig, // or go-redis would take the nodes' plain ports
		ContextTimeoutEnabled:    true,
		DisableRoutingPolicies:   true,
		MaintNotificationsConfig: t.seed.Options().MaintNotificationsConfig,
		NewClient:                func(member *redis.Options) *redis.Client { return ClientFor(t.seed, member.Addr) },
	})
	if !t.cluster.CompareAndSwap(nil, cluster) || t.closed.Load() {
		_ = cluster.Close() // it has no connections yet
	}
	return t.cluster.Load()
}

// redirect returns the node that an error from another sends us to, or nil.
func (t *topology) redirect(ctx context.Context, deadline time.Time, from *node, err error) (to *node, asking bool) {
	t.failed(ctx, from.rdb == t.seed, err)
	addr, moved := redis.IsMovedError(err)
	if !moved {
		if addr, asking = redis.IsAskError(err); !asking {
			return nil, false
		}
	}
	// Should this fail, the caller reports the redirection, which is retried.
	rdb, _ := await(ctx, deadline, func(ctx context.Context) (*redis.Client, error) {
		var found atomic.Pointer[redis.Client]
		err := t.upgrade().ForEachShard(ctx, func(_ context.Context, rdb *redis.Client) error {
			if strings.EqualFold(rdb.Options().Addr, addr) {
				found.Store(rdb)
			}
			return nil
		})
		return found.Load(), err
	})
	if rdb == nil {
		return nil, false
	}
	return t.node(rdb), asking
}

// failed notes that the map of slots may be out of date. If the seed is out of reach we try the map, and the other way round.
func (t *topology) failed(ctx context.Context, onSeed bool, err error) {
	_, moved := redis.IsMovedError(err)
	if moved {
		t.upgrade()
	}
	cluster := t.cluster.Load()
	if cluster == nil || redis.IsTryAgainError(err) || ctx.Err() != nil {
		return
	}
	if moved || !fault.CauseOf(err).IsReply() || redis.IsClusterDownError(err) {
		t.bySlots.Store(moved || onSeed)
	}
	cluster.ReloadState(ctx)
}

func (t *topology) closeCluster() error {
	t.closed.Store(true)
	if cluster := t.cluster.Load(); cluster != nil && t.seed != nil {
		return cluster.Close()
	}
	return nil
}
