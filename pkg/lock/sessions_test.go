package lock_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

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
	c, rival := dial(t, lock.Config{Timeout: patience}, server.URL()), dial(t, lock.Config{Timeout: patience}, server.URL())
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
	last := c.hold("last", lock.Options{TTL: time.Hour}) // whose first renewal is at least five seconds off
	server.Restart()
	rival.refused("last", exclusive, lock.ErrBusy)
	equal(t, "locks after the restart", len(rival.names("")), crowd+1)

	eachOfCrowd(t, func(i int) error { return leases[i].Release(t.Context()) })
	server.Restart()
	rival.refused("last", exclusive, lock.ErrBusy)
	release(t, last)
}
