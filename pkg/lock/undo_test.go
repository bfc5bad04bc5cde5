package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// A hook stands round each of go-redis's pipelines.
type hook func(ctx context.Context, send func() error) error

func (hook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		return h(ctx, func() error { return next(ctx, commands) })
	}
}

// hooked returns a client on a go-redis client that the test has prepared.
func hooked(t *testing.T, rdb *redis.Client) client {
	c, err := lock.New(rdb, lock.Config{})
	return adopt(t, c, err)
}

func TestFailedRepeatLeavesItsTokensLockHeld(t *testing.T) {
	c, _, name := setup(t)
	lease := c.hold(name, lock.Options{Token: "ours"})
	c.hold(name+"2", exclusive)
	c.refused(name, lock.Options{Token: "ours", Also: []string{name + "2"}}, lock.ErrBusy)
	c.refused(name, exclusive, lock.ErrBusy)
	release(t, lease)
}

func TestFailedRepeatLeavesItsTokensQuorumWhole(t *testing.T) {
	t.Parallel()
	servers := startQuorum(t, 3)
	c, options := dial(t, lock.Config{Timeout: 2 * time.Second}, urls(servers)...), detached
	options.Token = "ours"
	servers[2].Do("set", "job", "theirs")
	c.hold("job", options)
	servers[1].Kill()
	c.refused("job", options, lock.ErrBusy)
	ok(t, c.Close()) // which waits for the undoing
	equal(t, "the first server's lock", servers[0].Client().Get(t.Context(), "job").Val(), "ours")
}
