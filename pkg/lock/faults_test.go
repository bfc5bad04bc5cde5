package lock_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func TestUnreachableIsNeverBusy(t *testing.T) {
	_, _, name := setup(t)
	dead := redistest.Start(t)
	dead.Kill()
	silent, proxy := proxied(t, lock.Config{Timeout: 300 * time.Millisecond})
	proxy.Silence(redistest.BothWays)
	for _, c := range []client{dial(t, lock.Config{Timeout: 300 * time.Millisecond}, dead.URL()), silent} {
		_, err := c.TryAcquire(t.Context(), name, exclusive)
		is(t, err, lock.ErrUnavailable)
		equal(t, "passes for busy or a time-out", errors.Is(err, lock.ErrBusy) || errors.Is(err, context.DeadlineExceeded), false)
	}
}

func TestCutOffHolderStopsBeforeARivalStarts(t *testing.T) {
	t.Parallel()
	for _, way := range []redistest.Direction{redistest.BothWays, redistest.ToServer, redistest.ToClient} {
		t.Run(strconv.Itoa(int(way)), func(t *testing.T) {
			rival, _, name := setup(t)
			proxy := redistest.NewProxy(t, redistest.Shared(t).Addr)
			lease := dial(t, lock.Config{}, proxy.URL()).hold(name, lock.Options{TTL: 2 * time.Second})
			waiter := rival.enqueue(name, exclusive)
			proxy.Silence(way)
			waiter.granted()
			is(t, context.Cause(lease.Context()), lock.ErrLost)
			equal(t, "time left", lease.TimeLeft(), 0)
		})
	}
}

func TestShortOutageGoesUnnoticed(t *testing.T) {
	_, _, name := setup(t)
	failures := make(chan error, 1000)
	c, proxy := proxied(t, lock.Config{OnRenewal: func(_ string, _ time.Duration, err error) {
		if err != nil {
			failures <- err
		}
	}})
	lease := c.hold(name, exclusive)
	proxy.Silence(redistest.BothWays)
	is(t, receive(t, "a renewal to fail", failures), lock.ErrUnavailable)
	proxy.Heal()
	renews(t, lease, 1)
	release(t, lease)
}

func TestLostRepliesCannotStallRenewals(t *testing.T) {
	_, _, name := setup(t)
	proxy := redistest.NewProxy(t, redistest.Shared(t).Addr)
	rdb := redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: time.Hour}) // and no ContextTimeoutEnabled
	defer rdb.Close()
	plain, err := lock.New(rdb, lock.Config{Timeout: time.Hour})
	c := adopt(t, plain, err)
	lease := c.hold(name, exclusive)
	for i := range 8 { // as many as there are lanes
		other := name + strconv.Itoa(i)
		trap := proxy.DropReply(func(command redistest.Command) bool { return slices.Contains(command, other) })
		c.start(other, exclusive)
		redistest.Eventually(t, "a call is stuck", trap.Sprung)
	}
	trap := proxy.DropReply(isScript)
	renews(t, lease, 3)
	equal(t, "a renewal's reply was lost", trap.Sprung(), true)
}

func TestRenewalAdaptsToASlowLink(t *testing.T) {
	_, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	lease := c.hold(name, exclusive)
	proxy.SetLatency(1200 * time.Millisecond)
	renews(t, lease, 2)
}

func TestLostRepliesAreReplayed(t *testing.T) {
	_, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{History: true})
	losing := func(call func()) {
		t.Helper()
		trap := proxy.CutAtReply(isScript)
		call()
		equal(t, "a reply was lost", trap.Sprung(), true)
	}
	var lease *lock.Lease
	losing(func() { lease = c.hold(name, daily) })
	losing(func() { renews(t, lease, 2) })
	losing(func() { release(t, lease) })

	token := c.hold(name, detached).Token()
	losing(func() {
		_, err := c.Extend(t.Context(), name, token, 0)
		ok(t, err)
	})
	losing(func() { ok(t, c.Release(t.Context(), name, token, "")) })
	equal(t, "history", c.story(name), "run=0 released")
}

func TestAcquireThatArrivesLateStrandsNothing(t *testing.T) {
	other, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: 2 * time.Second})
	late := proxy.HoldRequest(isScript)
	release(t, c.hold(name, detached))
	equal(t, "the first try was held up", late.Sprung(), true)
	late.Release()
	// The proxy cannot tell when the server has run it, so give it many chances to do harm.
	for range 200 {
		equal(t, "state", other.info(name).State, lock.StateFree)
	}
}

func TestUnreachableReleaseIsNotALoss(t *testing.T) {
	_, _, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: 2 * time.Second})
	lease := c.hold(name, exclusive)
	proxy.Silence(redistest.BothWays)
	err := lease.Release(t.Context())
	is(t, err, lock.ErrUnavailable)
	equal(t, "counts as lost", errors.Is(err, lock.ErrLost), false)
	proxy.Cut()
	proxy.Heal()
	release(t, lease)
}

// The reply to a release can be late for sharing its pipeline with a wait for replicas.
func TestLateReplyDoesNotHideALoss(t *testing.T) {
	_, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: time.Hour})
	lease := c.hold(name, lock.Options{Detached: true, TTL: 2 * time.Second}) // so that no renewal tells
	expires := c.info(name).Holders[0].Expires.Add(time.Millisecond)
	ok(t, rdb.Del(t.Context(), name, companion(name, "state")).Err())
	proxy.Silence(redistest.ToClient)
	released := make(chan error, 1)
	go func() { released <- lease.Release(t.Context()) }()
	redistest.Eventually(t, "the lease runs out on the server too", func() bool { return rdb.Time(t.Context()).Val().After(expires) })
	proxy.Heal()
	is(t, receive(t, "the release", released), lock.ErrLost)
}

func TestLockThatLapsesDuringItsReleaseWasNotLost(t *testing.T) {
	_, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{Timeout: time.Hour})
	lease := c.hold(name, lock.Options{TTL: 2 * time.Second})
	trap := proxy.HoldRequest(isRelease)
	released := make(chan error, 1)
	go func() { released <- lease.Release(t.Context()) }()
	redistest.Eventually(t, "the lock lapses", func() bool { return rdb.Exists(t.Context(), name, companion(name, "state")).Val() == 0 })
	trap.Release()
	ok(t, receive(t, "the release", released))
}

// subscribed waits until the server knows where to wake every waiter.
func subscribed(t *testing.T, rdb *redis.Client, name string) {
	t.Helper()
	redistest.Eventually(t, "the waiters have subscribed", func() bool {
		entries := rdb.HVals(t.Context(), companion(name, "waiters")).Val()
		return strings.Count(strings.Join(entries, ""), " rlock:") == len(entries)
	})
}

func TestHandOverNeedsNoReply(t *testing.T) {
	holder, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	lease := holder.hold(name, exclusive)
	heard := make(chan lock.Queue, 100)
	waiter := c.enqueue(name, lock.Options{Waiting: func(q lock.Queue) { heard <- q }})
	subscribed(t, rdb, name)
	for len(heard) > 0 {
		<-heard
	}
	receive(t, "a poll", heard) // the subscription may yet prompt another at once
	receive(t, "a poll, after which the next is far off", heard)
	proxy.Silence(redistest.ToServer)
	release(t, lease)
	if left := waiter.granted().TimeLeft(); left > 5*time.Second {
		t.Fatalf("a wake-up alone is trusted for %v", left)
	}
}

func TestLostWakeUpIsCoveredByATimer(t *testing.T) {
	holder, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	lease := holder.hold(name, exclusive)
	waiter := c.enqueue(name, exclusive)
	subscribed(t, rdb, name)
	proxy.DropMessages()
	release(t, lease)
	release(t, waiter.granted())
}

func TestStaleWakeUpIsNotTrusted(t *testing.T) {
	c, rdb, name := setup(t)
	c.hold(name, exclusive)
	heard := make(chan lock.Queue, 100)
	waiter := c.enqueue(name, lock.Options{Waiting: func(q lock.Queue) { heard <- q }})
	subscribed(t, rdb, name)

	// What a grant from an earlier turn in the queue would look like.
	entry := strings.Split(rdb.HVals(t.Context(), companion(name, "waiters")).Val()[0], " ")
	entry[0], entry[1] = "granted", strconv.FormatInt(time.Now().UnixMilli(), 10)
	equal(t, "listeners", rdb.Publish(t.Context(), entry[6], strings.Join(entry, " ")).Val(), 1)
	for range len(heard) + 2 {
		select {
		case <-heard:
		case <-waiter.done:
		}
	}
	waiter.stillWaits()
}

func TestDeadAndFrozenWaitersAreSkipped(t *testing.T) {
	c, rdb, name := setup(t)
	lease := c.hold(name, exclusive)
	dead, deadLink := proxied(t, lock.Config{Timeout: time.Second})
	frozen, frozenLink := proxied(t, lock.Config{Timeout: time.Second})
	for _, other := range []client{dead, dead, frozen, frozen, frozen} {
		other.enqueue(name, lock.Options{TTL: time.Hour})
	}
	live := c.enqueue(name, exclusive)
	subscribed(t, rdb, name)
	channel := strings.Split(rdb.HGet(t.Context(), companion(name, "waiters"), c.info(name).Waiters[0].Token).Val(), " ")[6]
	firstFrozen := c.info(name).Waiters[2].Token

	deadLink.Silence(redistest.BothWays)
	deadLink.Cut()
	redistest.Eventually(t, "the subscription is gone", func() bool { return rdb.PubSubNumSub(t.Context(), channel).Val()[channel] == 0 })
	frozenLink.Silence(redistest.BothWays)
	release(t, lease)
	equal(t, "holder", c.info(name).Holders[0].Token, firstFrozen)
	live.granted() // within the test's patience, not their hour
}

func TestHolderReclaimsAfterARestart(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*redistest.Server){
		"empty": (*redistest.Server).Restart, "from an old snapshot": (*redistest.Server).RestartFromSnapshot,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := settled(t)
			c, rival := dial(t, lock.Config{}, server.URL()), dial(t, lock.Config{}, server.URL())
			earlier := c.hold("job", detached)
			server.Save()
			release(t, earlier)
			lease, brief := c.hold("job", daily), c.hold("brief", exclusive)
			c.hold("pool", lock.Options{Limit: 2})
			second := c.hold("pool", lock.Options{Limit: 2})
			waiter := rival.enqueue("job", exclusive)

			restart(server)
			release(t, brief)
			rival.refused("job", exclusive, lock.ErrBusy)
			rival.refused("job", daily, lock.ErrNotDue)
			rival.refused("pool", lock.Options{Limit: 2}, lock.ErrBusy)
			equal(t, "holder", rival.info("job").Holders[0].Fence, lease.Fence())
			waiter.stillWaits()
			release(t, lease, second)
			if waiter.granted().Fence() <= lease.Fence() {
				t.Fatal("the fence did not grow")
			}
		})
	}
}

func TestReclaimPastAConnectionThatDiedInSilence(t *testing.T) {
	t.Parallel()
	server := settled(t)
	proxy := redistest.NewProxy(t, server.Addr)
	lease := dial(t, lock.Config{}, proxy.URL()).hold("job", exclusive)
	renews(t, lease, 1)
	dead := proxy.HoldRequest(isScript)
	redistest.Eventually(t, "a renewal is stuck", dead.Sprung)
	server.Restart()
	dial(t, lock.Config{}, server.URL()).refused("job", exclusive, lock.ErrBusy)
	release(t, lease)
}

// A dialingHook makes its client's connections by itself.
type dialingHook struct{ hook }

func (dialingHook) DialHook(redis.DialHook) redis.DialHook { return new(net.Dialer).DialContext }

func TestReclaimDoesNotQueueBehindStuckRenewals(t *testing.T) {
	t.Parallel()
	server := settled(t)
	options := server.Options()
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed } // so no lifeline helps
	rdb := redis.NewClient(options)
	defer rdb.Close()
	var jammed atomic.Bool
	var stuck atomic.Int32
	rdb.AddHook(dialingHook{func(ctx context.Context, send func() error) error {
		if ctx.Value(traceKey{}) != nil && jammed.Load() {
			stuck.Add(1)
			<-t.Context().Done()
		}
		return send()
	}})
	c := hooked(t, rdb)
	_, err := c.TryAcquire(context.WithValue(t.Context(), traceKey{}, true), "job", exclusive)
	ok(t, err)
	jammed.Store(true)
	redistest.Eventually(t, "every pipeline for renewals is stuck", func() bool { return stuck.Load() == 4 })
	jammed.Store(false)

	server.Restart()
	c.hold("other", exclusive) // by which the client hears of the restart
	dial(t, lock.Config{}, server.URL()).refused("job", exclusive, lock.ErrBusy)
}

// A distant holder hears of a new epoch late, and its reclaim is then several round trips away.
func TestRenewalKeepsANewEpochClosed(t *testing.T) {
	t.Parallel()
	for age, closed := range map[time.Duration]bool{time.Second: true, 21 * time.Second: false} {
		t.Run(fmt.Sprint(age, " old"), func(t *testing.T) {
			t.Parallel()
			server := settled(t)
			rdb, key := server.Client(), protocol.EpochKey("", 0)
			var armed atomic.Bool
			delayed := make(chan bool, 1)
			rdb.AddHook(hook(func(_ context.Context, send func() error) error {
				if !armed.Swap(false) {
					return send()
				}
				runID, now := server.Info("run_id"), time.Now().UnixMilli()
				server.Do("set", key, fmt.Sprintf("3 %d %d %s 0 -", now-age.Milliseconds(), now+1900, runID))
				defer func() { delayed <- protocol.ParseEpoch(server.Do("get", key).Val().(string)).Opens >= now+2000 }()
				return send()
			}))
			c := hooked(t, rdb)
			c.hold("job", exclusive)
			armed.Store(true)
			equal(t, "it stays closed for two more seconds", receive(t, "a renewal", delayed), closed)
			c.hold("other", exclusive) // so later renewals let it open
		})
	}
}

func TestReclaimPastAPoolOfDeadConnections(t *testing.T) {
	t.Parallel()
	for name, die := range map[string]func(*redistest.Server){"silent": (*redistest.Server).Pause, "closed": (*redistest.Server).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, empty := settled(t), redistest.Start(t)
			proxy, options := redistest.NewProxy(t, old.Addr), old.Options()
			options.PoolSize, options.PipelinePoolSize = 64, -1
			options.Dialer = func(context.Context, string, string) (net.Conn, error) {
				conn, err := net.Dial("tcp", proxy.Addr)
				return struct{ net.Conn }{conn}, err // as with TLS, go-redis cannot see that it is closed
			}
			rdb := redis.NewClient(options)
			defer rdb.Close()
			var idle []*redis.Conn
			for range options.PoolSize {
				conn := rdb.Conn()
				ok(t, conn.Ping(t.Context()).Err())
				idle = append(idle, conn)
			}
			for _, conn := range idle {
				ok(t, conn.Close())
			}
			lease := hooked(t, rdb).hold("job", exclusive)

			proxy.Retarget(empty.Addr)
			die(old)
			dial(t, lock.Config{}, empty.URL()).refused("job", exclusive, lock.ErrBusy)
			renews(t, lease, 1)
		})
	}
}

func TestRevokedHolderReclaimsWhileItStops(t *testing.T) {
	t.Parallel()
	server := settled(t)
	c := dial(t, lock.Config{}, server.URL())
	lease := c.hold("job", exclusive)
	server.Do("del", "job")
	_ = loses(t, lease)
	server.Restart()
	c.refused("job", exclusive, lock.ErrBusy)
	equal(t, "still revoked", c.info("job").Holders[0].Revoked, true)
	is(t, lease.Release(t.Context()), lock.ErrLost)
	c.hold("job", exclusive)
}

func TestWaitThatEndsInTheRestartWindowIsNotBusy(t *testing.T) {
	t.Parallel()
	c := dial(t, lock.Config{}, redistest.Start(t).URL())
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := c.Acquire(ctx, "job", exclusive)
	is(t, err, lock.ErrStarting)
	c.hold("job", exclusive)
}

func TestFullServerStillRenewsAndReleases(t *testing.T) {
	t.Parallel()
	server := settled(t)
	c := dial(t, lock.Config{History: true}, server.URL())
	lease, token := c.hold("job", exclusive), c.hold("detached", detached).Token()
	server.Do("config", "set", "maxmemory", "1")
	c.refused("other", exclusive, lock.ErrUnavailable)
	renews(t, lease, 2)
	_, err := c.Extend(t.Context(), "detached", token, 0)
	ok(t, err)
	release(t, lease)
	ok(t, c.Release(t.Context(), "detached", token, ""))
	equal(t, "locks left", len(c.names("")), 0)
	equal(t, "history", c.story("job"), "run=0")
}

func TestNoReclaimAfterTheWindow(t *testing.T) {
	t.Parallel()
	server := settled(t)
	proxy := redistest.NewProxy(t, server.Addr)
	late := dial(t, lock.Config{}, proxy.URL()).hold("job", exclusive)
	proxy.Silence(redistest.BothWays)
	server.Do("flushdb")
	rival := dial(t, lock.Config{}, server.URL())
	release(t, rival.hold("job", exclusive))
	proxy.Heal()
	_ = loses(t, late)
	equal(t, "time left", late.TimeLeft(), 0)
}

func TestServerThatEvictsAnyKeyRefusesOnlyNewGrants(t *testing.T) {
	t.Parallel()
	server := settled(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	token := dial(t, lock.Config{AllowEviction: true}, server.URL()).hold("job", detached).Token()
	c := dial(t, lock.Config{}, server.URL())
	c.refused("other", exclusive, lock.ErrEviction)
	equal(t, "the grant was undone", c.info("other").State, lock.StateFree)
	_, err := c.Extend(t.Context(), "job", token, 0)
	ok(t, err)
	ok(t, c.Release(t.Context(), "job", token, ""))
}

func TestFreeLockSurvivesLostRepliesAndLateRequests(t *testing.T) {
	_, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	proxy.Record()
	trap := proxy.CutAtReply(isRelease)
	release(t, c.hold(name, exclusive))
	equal(t, "a reply was lost", trap.Sprung(), true)

	var late []any
	for _, word := range proxy.Recorded()[slices.IndexFunc(proxy.Recorded(), isScript)] {
		late = append(late, word)
	}
	reply, err := rdb.Do(t.Context(), late...).Slice()
	ok(t, err)
	equal(t, "the answer to a late copy of the request", reply[0], "missing")
}
