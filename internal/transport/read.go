package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
)

// scanCount keeps each SCAN to a few milliseconds of the server's time.
const scanCount = 5000

// Read runs plain commands, and repeats them through transient faults.
func Read[T any](ctx context.Context, d *Deployment, commands func(context.Context, redis.Cmdable) (T, error)) (value T, err error) {
	err = d.retry(ctx, d.config.Timeout, d.worthRereading, func(deadline time.Time) error {
		onSeed, rdb := d.usesSeed(), d.reader()
		value, err = await(ctx, deadline, func(ctx context.Context) (T, error) { return commands(ctx, rdb) })
		if err != nil {
			if d.failed(ctx, onSeed, err); !onSeed && !errors.Is(err, fault.ErrUnavailable) {
				err = mapError(err)
			}
			return err
		}
		d.reached.Store(true)
		return nil
	})
	return value, err
}

// worthRereading spares a person the wait for a server that has never answered and refuses at once.
// It is more likely mistyped than restarting, and no work is lost by saying so.
func (d *Deployment) worthRereading(err error) bool {
	return fault.Retryable(err) && (d.reached.Load() || !fault.IsDialError(err))
}

// Scan passes each page of the keys that match a glob to found, one at a time, from all primaries.
func (d *Deployment) Scan(ctx context.Context, glob string, found func(keys []string)) error {
	primaries, err := Read(ctx, d, func(ctx context.Context, _ redis.Cmdable) ([]*redis.Client, error) { return d.primaries(ctx) })
	var mu sync.Mutex
	var scans sync.WaitGroup
	for _, rdb := range primaries {
		scans.Go(func() {
			for cursor, done := uint64(0), false; !done; {
				from := cursor
				page, failure := Read(ctx, d, func(ctx context.Context, _ redis.Cmdable) (*redis.ScanCmd, error) {
					page := rdb.Scan(ctx, from, glob, scanCount)
					return page, page.Err()
				})
				mu.Lock()
				if failure != nil {
					err = failure
				} else {
					var keys []string
					keys, cursor = page.Val()
					found(keys)
				}
				done = err != nil || cursor == 0
				mu.Unlock()
			}
		})
	}
	scans.Wait()
	return err
}
