package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// exampleRedis stands for your own redis.NewClient.
func exampleRedis() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: redistest.Shared(new(redistest.Standalone)).Addr, ContextTimeoutEnabled: true})
}

func Example() {
	rdb := exampleRedis()
	defer rdb.Close()
	c, _ := lock.New(rdb, lock.Config{})
	defer c.Close()

	err := c.Do(context.Background(), "nightly-report", lock.Options{}, func(ctx context.Context, _ *lock.Lease) error {
		fmt.Println("only one of us is here")
		return ctx.Err() // ends if the lock is lost
	})
	fmt.Println(err)
	// Output:
	// only one of us is here
	// <nil>
}

func ExampleClient_TryAcquire() {
	ctx, rdb := context.Background(), exampleRedis()
	defer rdb.Close()
	c, _ := lock.New(rdb, lock.Config{})
	defer c.Close()

	lease, err := c.TryAcquire(ctx, "deploy", lock.Options{Reason: "release 42"})
	if err != nil {
		log.Print(err)
		return
	}
	_, err = c.TryAcquire(ctx, "deploy", lock.Options{})
	if busy, ok := errors.AsType[*lock.BusyError](err); ok {
		fmt.Println("busy with", busy.Holder.Reason)
	}
	fmt.Println("lost:", errors.Is(lease.Release(ctx), lock.ErrLost))
	// Output:
	// busy with release 42
	// lost: false
}

// A detached lock outlives the process that took it, and belongs to whoever has its token.
func ExampleClient_Release() {
	ctx, rdb := context.Background(), exampleRedis()
	defer rdb.Close()
	c, _ := lock.New(rdb, lock.Config{})
	defer c.Close()

	lease, err := c.Acquire(ctx, "staging", lock.Options{Detached: true, TTL: 30 * time.Minute})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(c.Release(ctx, "staging", "a guess", ""))
	fmt.Println(c.Release(ctx, "staging", lease.Token(), "tests passed"))
	// Output:
	// lock "staging" is not held with this token
	// <nil>
}
