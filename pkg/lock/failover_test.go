package lock_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/internal/transport"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func TestReplicasMustConfirm(t *testing.T) {
	t.Parallel()
	group := redistest.StartReplicated(t, 1)
	group.WaitSettled()
	config := lock.Config{Timeout: 3 * time.Second}
	c := dial(t, config, group.Primary.URL())
	err := dial(t, config, group.Replicas[0].URL()).refusal("job", exclusive, lock.ErrUnavailable)
	equal(t, "the error names the replica", strings.Contains(err.Error(), "replica"), true)
	dial(t, lock.Config{Replicas: 2, Timeout: time.Second}, group.Primary.URL()).refused("two", exclusive, lock.ErrUnconfirmed)

	held, handed := c.hold("held", lock.Options{TTL: 3 * time.Second}), c.hold("handed", exclusive)
	waiter := c.enqueue("handed", exclusive)
	subscribed(t, group.Primary.Client(), "handed")
	group.Replicas[0].Pause()
	release(t, handed)

	dial(t, config, group.Primary.URL()).refused("new", daily, lock.ErrUnconfirmed)
	_ = loses(t, held)
	waiter.stillWaits()
	dial(t, lock.Config{Replicas: lock.NoReplicas}, group.Primary.URL()).hold("new", daily) // so it was undone
	group.Replicas[0].Resume()
	waiter.granted()
}

func TestReplicasNeededNeverFall(t *testing.T) {
	t.Parallel()
	group := redistest.StartReplicated(t, 1)
	group.WaitSettled()
	c := dial(t, lock.Config{}, group.Primary.URL())
	lease := c.hold("job", lock.Options{TTL: 2 * time.Second})
	group.Replicas[0].Do("replicaof", "no", "one")
	dial(t, lock.Config{}, group.Replicas[0].URL()).start("job", exclusive).granted()
	is(t, context.Cause(lease.Context()), lock.ErrLost)
}

func TestDistantHolderHearsOfAPromotion(t *testing.T) {
	t.Parallel()
	group := redistest.StartReplicated(t, 2)
	group.WaitSettled()
	options := group.Primary.Options()
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != group.Primary.Addr {
			_ = transport.Sleep(ctx, 700*time.Millisecond) // longer than a renewal waits for the answer
		}
		return net.Dial(network, addr)
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()
	lease := hooked(t, rdb).hold("job", lock.Options{TTL: 8 * time.Second})
	group.Replicas[0].Do("replicaof", "no", "one") // the other goes on confirming
	dial(t, lock.Config{}, group.Replicas[0].URL()).start("job", exclusive).granted()
	is(t, context.Cause(lease.Context()), lock.ErrLost)
}

func TestShortLeaseKeepsTimeToAskAReplica(t *testing.T) {
	t.Parallel()
	group := redistest.StartReplicated(t, 1)
	group.WaitSettled()
	proxy := redistest.NewProxy(t, group.Primary.Addr)
	c := dial(t, lock.Config{}, proxy.URL())
	token := c.hold("job", lock.Options{TTL: 2880 * time.Millisecond, Detached: true}).Token()
	step := c.attach("job", lock.Step{Token: token}) // whose own TTL is long
	proxy.Record()
	renews(t, step, 1)
	sent := proxy.Recorded()
	equal(t, "the renewal's WAIT", strings.Join(sent[slices.IndexFunc(sent, redistest.Named("wait"))], " "), "wait 1 480")
}

// ridesOut checks that a holder and its waiter both survive a fault.
func ridesOut(t *testing.T, url string, fault func()) {
	clientsRideOut(t, dial(t, lock.Config{}, url), dial(t, lock.Config{}, url), fault)
}

func clientsRideOut(t *testing.T, c, rival client, fault func()) {
	lease := c.hold("job", lock.Options{TTL: time.Hour})
	waiter := rival.enqueue("job", exclusive)
	renews(t, lease, 1)
	fault()
	renews(t, lease, 3)
	waiter.stillWaits()
	release(t, lease)
	if waiter.granted().Fence() <= lease.Fence() {
		t.Fatal("the fence did not grow")
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	ridesOut(t, group.URL(), func() {
		old := group.Primary()
		old.Kill()
		group.WaitFailover(old)
	})
}

// failoverClient uses go-redis's own client for Sentinel, and so has no Witness.
func failoverClient(t *testing.T, group *redistest.Group, config lock.Config) client {
	options := &redis.FailoverOptions{MasterName: redistest.MasterName}
	for _, sentinel := range group.Sentinels {
		options.SentinelAddrs = append(options.SentinelAddrs, sentinel.Addr)
	}
	rdb := redis.NewFailoverClient(options)
	t.Cleanup(func() { rdb.Close() })
	c, err := lock.New(rdb, config)
	return adopt(t, c, err)
}

func TestFailoverClient(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	clientsRideOut(t, failoverClient(t, group, lock.Config{}), failoverClient(t, group, lock.Config{}), func() {
		old := group.Primary()
		old.Kill()
		group.WaitFailover(old)
	})
}

func TestHolderCutOffWithTheOldPrimary(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	old := group.Primary()
	// Straight at the primary: this holder can reach nothing else.
	lease := dial(t, lock.Config{}, old.URL()).hold("job", lock.Options{TTL: 6 * time.Second})
	group.Isolate(old)
	group.WaitFailover(old)
	dial(t, lock.Config{Timeout: patience}, group.URL()).start("job", exclusive).granted()
	is(t, context.Cause(lease.Context()), lock.ErrLost)
}

func TestHolderLeavesAnIsolatedPrimary(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	ridesOut(t, group.URL(), func() {
		old := group.Primary()
		group.Isolate(old)
		group.WaitFailover(old)
	})
}

func TestReplicaOnTheWrongSideDoesNotKeepAHolderThere(t *testing.T) {
	t.Parallel()
	group, near := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1}), redistest.Start(t, "--replica-priority", "0")
	old := group.Primary()
	host, port, _ := strings.Cut(old.Addr, ":")
	near.Do("replicaof", host, port) // not through the link that Isolate cuts
	near.Do("acl", "setuser", "default", "-replicaof", "-slaveof")
	old.WaitReplicas(2)
	group.WaitSettled()
	lease := dial(t, lock.Config{}, group.URL()).hold("job", lock.Options{TTL: time.Hour})

	group.Isolate(old)
	onNew := dial(t, lock.Config{}, group.WaitFailover(old).URL())
	failedOver := onNew.info("job").Now
	redistest.Eventually(t, "renewals reach the new primary", func() bool { return onNew.info("job").Holders[0].Renewed.After(failedOver) })
	release(t, lease)
}

func TestSentinelUserWithoutINFO(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	group.Primary().Do("acl", "setuser", "job", "on", ">pw", "~*", "+@all", "-info")
	release(t, dial(t, lock.Config{}, strings.Replace(group.URL(), "://", "://job:pw@", 1)).hold("job", exclusive))
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1)
	cluster.WaitSettled()
	// Seeded with the very node that dies.
	ridesOut(t, cluster.Owner("job").URL(), func() { cluster.Failover("job") })
}

func TestSlotMigration(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	cluster.WaitSettled()
	c := dial(t, lock.Config{}, cluster.URL())
	neighbour := c.hold("{job}2", exclusive)
	ridesOut(t, cluster.URL(), func() {
		migration := cluster.BeginMigration("job")
		renews(t, neighbour, 2)
		migration.Move(migration.Keys()...)
		renews(t, neighbour, 2)
		migration.Finish()
	})
	c.refused("a}b", exclusive, lock.ErrInvalid)
}
