package lock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func (c client) names(pattern string) (names []string) {
	c.t.Helper()
	infos, err := c.List(c.t.Context(), lock.ListOptions{Pattern: pattern})
	ok(c.t, err)
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return names
}

func TestClassicClientsAndRlockExcludeEachOther(t *testing.T) {
	c, rdb, name := setup(t)
	for _, options := range []lock.Options{exclusive, shared, {Limit: 2}} {
		lease := c.hold(name, options)
		equal(t, "SET NX on a held lock", rdb.SetNX(t.Context(), name, "theirs", time.Hour).Val(), false)
		release(t, lease)

		equal(t, "SET NX on a free lock", rdb.SetNX(t.Context(), name, "theirs", time.Hour).Val(), true)
		c.refused(name, options, lock.ErrBusy)
		waiter := c.enqueue(name, options)
		equal(t, "their key", rdb.GetDel(t.Context(), name).Val(), "theirs")
		release(t, waiter.granted())
	}
}

func TestKeyProlongedByAClassicClientIsTheirs(t *testing.T) {
	c, rdb, name := setup(t)
	c.hold(name, lock.Options{Detached: true, TTL: time.Second})
	equal(t, "prolonged", rdb.Expire(t.Context(), name, time.Hour).Val(), true)
	redistest.Eventually(t, "our lease ends", func() bool { return c.info(name).State == lock.StateForeign })
	c.refused(name, exclusive, lock.ErrBusy)
}

func TestDeletedKeyStopsTheHolderFirst(t *testing.T) {
	c, rdb, name := setup(t)
	lease := c.hold(name, exclusive)
	ok(t, rdb.Del(t.Context(), name).Err())
	waiter := c.enqueue(name, exclusive)
	_ = loses(t, lease)
	equal(t, "SET NX while it stops", rdb.SetNX(t.Context(), name, "theirs", time.Hour).Val(), false)
	waiter.stillWaits()
	is(t, lease.Release(t.Context()), lock.ErrLost)
	waiter.granted()
}

func TestOverwrittenKeyLeavesNoTime(t *testing.T) {
	c, rdb, name := setup(t)
	lease := c.hold(name, exclusive)
	ok(t, rdb.Set(t.Context(), name, "theirs", 0).Err())
	_ = loses(t, lease)
	equal(t, "time left", lease.TimeLeft(), 0)
	is(t, lease.Release(t.Context()), lock.ErrLost)
	equal(t, "their key", rdb.Get(t.Context(), name).Val(), "theirs")
}

const redissonOwner = "8743c9c0-0795-4907-87fd-6c719a6b4586:1"

func TestForeignLocksAreRecognisedAndFreed(t *testing.T) {
	c, rdb, name := setup(t)
	for value, kind := range map[string]string{
		"8743c9c0-0795-4907-87fd-6c719a6b4586": "uuid",
		"q83vEjRWeJCrze8SNFZ4kA==":             "redsync",
		"q83vEjRWeJCrze8SNFZ4kAjob 7":          "redislock",
		"0123456789abcdef0123456789abcdef":     "redis-py",
		strings.Repeat("\x1b\xff", 12):         "rueidislock",
		"1700000000000":                        "deadline-ms",
		"1700000000":                           "deadline-s",
		"":                                     "unknown",
	} {
		ok(t, rdb.Set(t.Context(), name, value, 0).Err())
		info := c.info(name)
		equal(t, "key", fmt.Sprint(info.State, info.Foreign.Kind, info.Foreign.TTLMillis, info.Stuck()), fmt.Sprint(lock.StateForeign, kind, -1, true))
		equal(t, "escape character shown", strings.Contains(info.Foreign.Value, "\x1b"), false)
		equal(t, "listed by pattern", len(c.names(name+"*")), 1)

		ok(t, rdb.Set(t.Context(), name, "a successor", time.Hour).Err())
		is(t, c.Force(t.Context(), info, ""), lock.ErrNotHeld)
		equal(t, "stuck with an expiry", c.info(name).Stuck(), false)
		ok(t, rdb.Set(t.Context(), name, value, 0).Err())
		ok(t, c.Force(t.Context(), info, ""))
		equal(t, "keys left", rdb.Exists(t.Context(), name).Val(), 0)
	}

	ok(t, rdb.HSet(t.Context(), name, "mode", "write", redissonOwner+":write", 1).Err())
	info := c.info(name)
	equal(t, "kind", info.Foreign.Kind, "redisson")
	ok(t, rdb.HSet(t.Context(), name, redissonOwner, 1).Err())
	is(t, c.Force(t.Context(), info, ""), lock.ErrNotHeld)
	ok(t, c.Force(t.Context(), c.info(name), ""))

	ok(t, rdb.Set(t.Context(), name, "theirs", 0).Err())
	is(t, c.Release(t.Context(), name, "their", ""), lock.ErrNotHeld)
	ok(t, c.Release(t.Context(), name, "theirs", ""))
	equal(t, "state", c.info(name).State, lock.StateFree)
}

func TestDataIsNeverFreedOrReadWhole(t *testing.T) {
	_, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	long := strings.Repeat("x", 1<<20)
	proxy.Record()
	for _, command := range [][]any{
		{"rpush", name, "a"}, {"sadd", name, "a"}, {"hset", name, "user", "ann"}, {"hset", name, "mode", "read"},
		{"zadd", name, 1, "a"}, {"set", name, long},
	} {
		ok(t, rdb.Do(t.Context(), command...).Err())
		before := rdb.Dump(t.Context(), name).Val()
		c.refused(name, lock.Options{Compat: lock.DeadlineMillis}, lock.ErrNotALock)
		is(t, c.Force(t.Context(), c.info(name), ""), lock.ErrInvalid)
		is(t, c.Release(t.Context(), name, long[:lock.MaxTokenBytes], ""), lock.ErrNotHeld)
		equal(t, "listed", len(c.names(name+"*")), 0)
		equal(t, "untouched", rdb.Dump(t.Context(), name).Val() == before, true)
		ok(t, rdb.Del(t.Context(), name).Err())
	}
	for _, command := range proxy.Recorded() {
		if command.Is("get", "hget", "hgetall", "keys") && command[1] == name {
			t.Errorf("sent %q", command)
		}
	}
}

// deadlineClient follows the SETNX and GETSET protocol.
type deadlineClient struct {
	rdb   *redis.Client
	name  string
	unit  time.Duration
	value string
}

func (d *deadlineClient) stamp(in time.Duration) int64 {
	return time.Now().Add(in).UnixNano() / int64(d.unit)
}

func (d *deadlineClient) lock(ctx context.Context, ttl time.Duration) bool {
	d.value = strconv.FormatInt(d.stamp(ttl), 10)
	if d.rdb.SetNX(ctx, d.name, d.value, 0).Val() {
		return true
	}
	stored := d.rdb.Get(ctx, d.name)
	deadline, err := stored.Int64()
	return err == nil && deadline < d.stamp(0) && d.rdb.Do(ctx, "getset", d.name, d.value).Val() == stored.Val()
}

func (d *deadlineClient) unlock(ctx context.Context) {
	if d.rdb.Get(ctx, d.name).Val() == d.value {
		d.rdb.Del(ctx, d.name)
	}
}

func TestDeadlineLocks(t *testing.T) {
	t.Parallel()
	for compat, unit := range map[lock.Compat]time.Duration{lock.DeadlineMillis: time.Millisecond, lock.DeadlineSeconds: time.Second} {
		t.Run(string(compat), func(t *testing.T) {
			c, rdb, name := setup(t)
			old, options := &deadlineClient{rdb: rdb, name: name, unit: unit}, lock.Options{Compat: compat, TTL: 2 * time.Second}

			lease := c.hold(name, options)
			renews(t, lease, 5) // past its first deadline
			equal(t, "their lock while we hold", old.lock(t.Context(), time.Hour), false)
			release(t, lease)

			equal(t, "their lock once we have left", old.lock(t.Context(), time.Hour), true)
			c.refused(name, options, lock.ErrBusy)
			old.unlock(t.Context())

			for _, notADeadline := range []string{"42", "17000000000"} {
				ok(t, rdb.Set(t.Context(), name, notADeadline, 0).Err())
				c.refused(name, options, lock.ErrBusy)
			}
			ok(t, rdb.Del(t.Context(), name).Err())

			old.lock(t.Context(), -time.Minute)
			c.refused(name, exclusive, lock.ErrBusy)
			var winners atomic.Int32
			var racers sync.WaitGroup
			for range 20 {
				racers.Go(func() {
					if _, err := c.TryAcquire(t.Context(), name, options); err == nil {
						winners.Add(1)
					} else if !errors.Is(err, lock.ErrBusy) {
						t.Error(err)
					}
				})
			}
			racers.Wait()
			equal(t, "winners of a passed deadline", winners.Load(), 1)
			old.unlock(t.Context())
			equal(t, "state after their late release", c.info(name).State, lock.StateHeld)
		})
	}
}

func TestReadOnlyUserCanLook(t *testing.T) {
	t.Parallel()
	server := settled(t)
	server.Do("acl", "setuser", "viewer", "on", ">pw", "~*", "+@read")
	dial(t, lock.Config{History: true}, server.URL()).hold("job", exclusive)
	viewer := dial(t, lock.Config{}, "redis://viewer:pw@"+server.Addr)
	equal(t, "what it sees", fmt.Sprint(viewer.info("job").State, viewer.names(""), viewer.story("job")), "held[job]holding")
	viewer.refused("job", exclusive, lock.ErrUnavailable)

	_, err := dial(t, lock.Config{}, "redis://viewer:wrong@"+server.Addr).Inspect(t.Context(), "job")
	is(t, err, lock.ErrUnavailable)
}

func TestShortcutSparesAnOverwrittenKey(t *testing.T) {
	_, rdb, name := setup(t)
	lease := dial(t, lock.Config{}, redistest.Shared(t).URL()).hold(name, exclusive)
	ok(t, rdb.Set(t.Context(), name, "theirs", 0).Err())
	is(t, lease.Release(t.Context()), lock.ErrLost)
	equal(t, "their key", rdb.Get(t.Context(), name).Val(), "theirs")
}
