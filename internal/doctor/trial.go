package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
	"github.com/rlock-dev/rlock/internal/transport"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// trialKeys returns a series of keys that nobody else uses.
func (d Doctor) trialKeys() func(int) string {
	id := uuid.NewString()
	return func(n int) string { return fmt.Sprintf("%srlock-doctor-%s-%d", d.Config.Prefix, id, n) }
}

// tryLock takes, renews and releases a lock as run does, with a new client that starts from the user's address.
func (c *checker) tryLock(ctx context.Context) {
	step, err := c.trial(ctx)
	if err == nil {
		c.find("lock", OK, "took, renewed and released one")
		return
	}
	advice := c.Remedies(err)
	if fault.CauseOf(err) == fault.Denied && !errors.Is(err, fault.ErrNoWait) { // run's hint for this is to ask us
		advice = []string{"to lock: " + c.scope().LockerACL()}
	}
	c.find("lock", Fail, fmt.Sprintf("could not %s one: %s", step, fault.WithoutEcho(err)), advice...)
}

func (c *checker) trial(ctx context.Context) (step string, err error) {
	renewals := make(chan error, 1)
	config := c.Config
	config.History = false // or status would show the trial, and show it as lost if it were interrupted
	config.OnRenewal = func(_ string, _ time.Duration, err error) {
		select {
		case renewals <- err:
		default:
		}
	}
	client, err := lock.New(c.seed, config)
	if err != nil {
		return "take", err
	}
	defer client.Close()
	options := lock.Options{TTL: 2*config.Timeout + 5*time.Second, Reason: "rlock doctor"}
	lease, err := client.TryAcquire(ctx, strings.TrimPrefix(c.key, config.Prefix), options)
	if err != nil {
		return "take", err
	}
	defer c.tidier(ctx)()
	select {
	case err = <-renewals:
	case <-lease.Context().Done():
		err = context.Cause(lease.Context())
	}
	releaseErr := lease.Release(ctx)
	if err != nil {
		return "renew", err
	}
	return "release", releaseErr
}

// tidier returns a function that deletes the receipt of the trial's release. The receipt is named after the holder's call,
// so it must be asked for while the lock is held. Failure does no harm: a receipt expires within seconds.
func (c *checker) tidier(ctx context.Context) func() {
	keys := protocol.KeysOf(c.key)
	states, err := c.deployment.Read(ctx, []protocol.Keys{keys}, store.Parts{})
	if err != nil || len(states[0].Holders) == 0 {
		return func() {}
	}
	call := protocol.Call{Lock: keys, ID: states[0].Holders[0].ID}
	return func() {
		_, _ = transport.Read(ctx, c.deployment.Deployment, func(ctx context.Context, rdb redis.Cmdable) (int64, error) {
			return rdb.Del(ctx, call.Keys()...).Result()
		})
	}
}

// keepsStateForEver reports whether a held lock's state has no expiry here, so that the server cannot evict it.
func (c *checker) keepsStateForEver() bool {
	return c.Err == nil && c.info.Eviction != protocol.EvictsNothing && c.info.Role != "slave"
}

// countLeftovers counts, in the whole deployment, the locks whose state has only holders that are dead.
func (c *checker) countLeftovers(ctx context.Context, r *Report) {
	seen, dead := map[string]bool{}, []string(nil)
	var readErr error
	scanErr := c.deployment.Scan(ctx, protocol.EscapeGlob(c.Config.Prefix)+protocol.StateGlob, func(keys []string) {
		var locks []protocol.Keys
		for _, key := range keys {
			if key, kind := protocol.SplitKey(key); kind != "" && !seen[key] {
				seen[key], locks = true, append(locks, protocol.KeysOf(key))
			}
		}
		if len(locks) == 0 || readErr != nil {
			return
		}
		var states []protocol.State
		states, readErr = c.deployment.Read(ctx, locks, store.Parts{})
		for i := 0; i < len(states) && readErr == nil; i++ {
			if states[i].Value != "" && len(states[i].Holders) == 0 {
				dead = append(dead, strings.TrimPrefix(locks[i].Lock, c.Config.Prefix))
			}
		}
	})
	switch err := cmp.Or(scanErr, readErr); {
	case err != nil:
		r.find("leftovers", Warn, "those of dead holders were not counted: "+fault.WithoutEcho(err), "run rlock doctor as a user who has +scan")
	case len(dead) == 0:
		r.find("leftovers", OK, "none from dead holders")
	default:
		r.find("leftovers", Warn, fmt.Sprintf("dead holders have left %s with no expiry, such as that of %q; they block nobody", ui.Count(len(dead), "state key"), dead[0]),
			"each goes with the next call on its lock, or with: rlock forget NAME")
	}
}
