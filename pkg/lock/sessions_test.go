package lock_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// These tests run alone, since so many leases would starve the others.
const crowd = 10_000

// eachOfCrowd calls do from a few goroutines, whose calls can then share pipelines.
func eachOfCrowd(t *testing.T, do func(i int) error) {
	t.Helper()
	var workers sync.WaitGroup
	for first := range 100 {
		workers.Go(func() {
			for i := first; i < crowd; i += 100 {
				if err := do(i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	if workers.Wait(); t.Failed() {
		t.FailNow()
	}
}

func TestHoweverManyLeasesAClientHasOrHadItReclaimsThem(t *testing.T) {
	server := settled(t)
	servers, err := connect.Open(connect.Settings{URLs: []string{server.URL()}})
	ok(t, err)
	// The server restarts while one grant is on its way back, and the client hears of the restart first.
	restart := sync.OnceFunc(func() {
		server.Restart()
		redistest.Eventually(t, "reclaiming begins", func() bool { return server.Do("exists", "0").Val() == int64(1) })
	})
	servers[0].Client.AddHook(hook(func(ctx context.Context, send func() error) error {
		err := send()
		if ctx.Value(traceKey{}) != nil {
			restart()
		}
		return err
	}))
	c, rival := over(t, lock.Config{Timeout: patience}, servers...), dial(t, lock.Config{Timeout: patience}, server.URL())
	leases := make([]*lock.Lease, crowd)
	holdAll := func(options lock.Options) {
		eachOfCrowd(t, func(i int) (err error) {
			leases[i], err = c.TryAcquire(t.Context(), strconv.Itoa(i), options)
			return err
		})
	}

	holdAll(detached)
	eachOfCrowd(t, func(i int) error { return c.Release(t.Context(), strconv.Itoa(i), leases[i].Token(), "") })
	equal(t, "leases that linger", c.Sessions(), 0)

	holdAll(lock.Options{TTL: time.Hour})
	// Its first renewal would be at least five seconds off.
	last, err := c.TryAcquire(context.WithValue(t.Context(), traceKey{}, true), "last", lock.Options{TTL: time.Hour})
	ok(t, err)
	rival.refused("last", exclusive, lock.ErrBusy)
	equal(t, "locks after the restart", len(rival.names("")), crowd+1)
	var sources int
	_, stats, _ := strings.Cut(server.Do("info", "commandstats").String(), "cmdstat_eval:")
	if _, err := fmt.Sscanf(stats, "calls=%d", &sources); err != nil || sources > crowd/10 {
		t.Errorf("scripts were sent in full %d times (%v)", sources, err)
	}

	eachOfCrowd(t, func(i int) error { return leases[i].Release(t.Context()) })
	server.Restart()
	rival.refused("last", exclusive, lock.ErrBusy)
	release(t, last)
}
