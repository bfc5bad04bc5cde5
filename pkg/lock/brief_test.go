package lock_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// holdBrief returns a lease that came by the shortcut, which needs a fresh survey.
func (c client) holdBrief(rdb *redis.Client, name string, options lock.Options) (lease *lock.Lease) {
	c.t.Helper()
	redistest.Eventually(c.t, "a lock is stored in brief", func() bool {
		lease = c.hold(name, options)
		brief := strings.HasPrefix(rdb.HGet(c.t.Context(), companion(name, "state"), "lock").Val(), "2 ")
		if !brief {
			release(c.t, lease)
		}
		return brief
	})
	return lease
}

func TestBriefFormIsALockLikeAnyOther(t *testing.T) {
	t.Parallel()
	type scene struct {
		client
		rdb   *redis.Client
		name  string
		lease *lock.Lease
	}
	for title, check := range map[string]func(*testing.T, scene){
		"is listed and released": func(t *testing.T, s scene) {
			equal(t, "locks", len(s.names(s.name)), 1)
			release(t, s.lease)
			equal(t, "keys", s.rdb.Exists(t.Context(), s.name, companion(s.name, "state")).Val(), 0)
		},
		"turns others away": func(t *testing.T, s scene) {
			before := s.info(s.name).Holders[0]
			s.refused(s.name, exclusive, lock.ErrBusy)
			after := s.info(s.name).Holders[0]
			equal(t, "holder", before.Token+before.Reason, s.lease.Token()+"line\nbreak")
			equal(t, "holder, unfolded", after.Token+after.Reason+after.Since.String(), before.Token+before.Reason+before.Since.String())
			equal(t, "fences", [2]int64{before.Fence, after.Fence}, [2]int64{s.lease.Fence(), s.lease.Fence()})
			release(t, s.lease)
		},
		"is renewed": func(t *testing.T, s scene) {
			renews(t, s.lease, 2)
			release(t, s.lease)
		},
		"is handed over": func(t *testing.T, s scene) {
			waiter := s.enqueue(s.name, shared)
			release(t, s.lease)
			waiter.granted()
		},
		"is revoked": func(t *testing.T, s scene) {
			forced := make(chan error)
			go func(seen lock.Info) { forced <- s.Force(t.Context(), seen, "") }(s.info(s.name))
			_ = loses(t, s.lease)
			is(t, s.lease.Release(t.Context()), lock.ErrLost)
			ok(t, <-forced)
		},
		"outlasts its key": func(t *testing.T, s scene) {
			ok(t, s.rdb.Del(t.Context(), s.name).Err())
			s.refused(s.name, exclusive, lock.ErrBusy)
			is(t, s.lease.Release(t.Context()), lock.ErrLost)
		},
		"is lost with its key": func(t *testing.T, s scene) {
			ok(t, s.rdb.Set(t.Context(), s.name, "theirs", time.Minute).Err())
			is(t, s.lease.Release(t.Context()), lock.ErrLost)
			equal(t, "their key", s.rdb.Get(t.Context(), s.name).Val(), "theirs")
		},
		"does not overwrite another client's key": func(t *testing.T, s scene) {
			release(t, s.lease)
			ok(t, s.rdb.Set(t.Context(), s.name, "theirs", time.Minute).Err())
			s.refused(s.name, exclusive, lock.ErrBusy)
			equal(t, "their key", s.rdb.Get(t.Context(), s.name).Val(), "theirs")
		},
		"is not a successor's with the same token": func(t *testing.T, s scene) {
			ok(t, s.rdb.Del(t.Context(), s.name, companion(s.name, "state")).Err())
			successor := s.holdBrief(s.rdb, s.name, lock.Options{Token: s.lease.Token()})
			is(t, s.lease.Release(t.Context()), lock.ErrLost)
			release(t, successor)
		},
	} {
		t.Run(title, func(t *testing.T) {
			_, rdb, name := setup(t)
			c := dial(t, lock.Config{}, redistest.Shared(t).URL())
			check(t, scene{c, rdb, name, c.holdBrief(rdb, name, lock.Options{Token: "a b\n%d", Reason: "line\nbreak"})})
		})
	}
}

func TestShortcutsSurviveLostRepliesAndLateRequests(t *testing.T) {
	_, rdb, name := setup(t)
	c, proxy := proxied(t, lock.Config{})
	proxy.Record()
	lease := c.holdBrief(rdb, name, exclusive)
	acquire := slices.DeleteFunc(proxy.Recorded(), func(command redistest.Command) bool {
		return !slices.Contains(command, lease.Token()) || !isTryAcquire(command)
	})[0]

	trap := proxy.CutAtReply(isScript)
	release(t, lease)
	equal(t, "a reply was lost", trap.Sprung(), true)
	equal(t, "a late copy of the request", resend(t, rdb, acquire), "missing")

	trap = proxy.CutAtReply(isScript)
	release(t, c.hold(name, exclusive))
	equal(t, "a reply was lost", trap.Sprung(), true)
	equal(t, "state", c.info(name).State, lock.StateFree)
}

// resend returns the status of a script's reply, or "shortcut".
func resend(t *testing.T, rdb *redis.Client, command redistest.Command) string {
	t.Helper()
	var words []any
	for _, word := range command {
		words = append(words, word)
	}
	result, err := rdb.Do(t.Context(), words...).Result()
	ok(t, err)
	if values, full := result.([]any); full {
		return values[0].(string)
	}
	return "shortcut"
}

// knownSave is where a request for a lock has the LASTSAVE of its client's survey.
const knownSave = 12

// briefRequest has a new client take and free a lock by the shortcut, and returns its request with the script in full.
func briefRequest(t *testing.T, server *redistest.Server) redistest.Command {
	t.Helper()
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.Record()
	release(t, dial(t, lock.Config{}, proxy.URL()).holdBrief(server.Client(), "job", exclusive))
	requests := slices.DeleteFunc(proxy.Recorded(), func(command redistest.Command) bool { return !isTryAcquire(command) })
	return slices.Concat(requests[0][:2], requests[len(requests)-1][2:])
}

func awaitOldSave(t *testing.T, server *redistest.Server) {
	t.Helper()
	rdb := server.Client()
	redistest.Eventually(t, "the last save is old", func() bool {
		return rdb.Time(t.Context()).Val().Unix()-rdb.LastSave(t.Context()).Val() > 3
	})
}

func TestShortcutDoesNotSkipTheRestartWindow(t *testing.T) {
	t.Parallel()
	for title, restart := range map[string]func(*redistest.Server){
		"empty": (*redistest.Server).Restart, "from a snapshot": (*redistest.Server).RestartFromSnapshot,
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			server := settled(t)
			server.Save()
			awaitOldSave(t, server)
			request := briefRequest(t, server)
			equal(t, "known save", request[knownSave], strconv.FormatInt(server.Client().LastSave(t.Context()).Val(), 10))
			restart(server)
			equal(t, "answer", resend(t, server.Client(), request), "starting")
			request[knownSave-1] = server.Info("run_id")
			equal(t, "answer to a client that knows the new server", resend(t, server.Client(), request), "starting")
		})
	}
}

func TestSaveThatARestartCouldRepeatProvesNothing(t *testing.T) {
	t.Parallel()
	server := settled(t)
	server.Save()
	saved, err := strconv.ParseInt(briefRequest(t, server)[knownSave], 10, 64)
	ok(t, err)
	if age := server.Client().Time(t.Context()).Val().Unix() - saved; age < 3 {
		t.Fatalf("a save was trusted after %d seconds", age)
	}
}

func TestServerWithAReplicaIsNotKnownByItsSave(t *testing.T) {
	t.Parallel()
	group := redistest.StartReplicated(t, 1)
	group.WaitSettled()
	awaitOldSave(t, group.Primary)
	equal(t, "known save", briefRequest(t, group.Primary)[knownSave], "0")
}

func TestShortcutWaitsForReplicas(t *testing.T) {
	t.Parallel()
	group := redistest.StartReplicated(t, 1)
	group.WaitSettled()
	c := dial(t, lock.Config{Timeout: 2 * time.Second}, group.Primary.URL())
	release(t, c.holdBrief(group.Primary.Client(), "job", exclusive))
	group.Replicas[0].Pause()
	defer group.Replicas[0].Resume()
	c.refused("job", exclusive, lock.ErrUnavailable)
}

func TestBriefLockIsBusyOnAFullServer(t *testing.T) {
	t.Parallel()
	server := settled(t)
	c := dial(t, lock.Config{}, server.URL())
	lease := c.holdBrief(server.Client(), "job", exclusive)
	server.Do("config", "set", "maxmemory", "1")
	c.refused("job", exclusive, lock.ErrBusy)
	release(t, lease)
}

func TestLocksWorkWithoutLastsave(t *testing.T) {
	t.Parallel()
	server := settled(t)
	server.Do("acl", "setuser", "default", "-lastsave")
	equal(t, "known save", briefRequest(t, server)[knownSave], "0")
}
