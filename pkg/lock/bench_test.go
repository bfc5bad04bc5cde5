package lock_test

import (
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// BenchmarkFreeLock is for profiling. The comparisons with other locks are in bench/.
func BenchmarkFreeLock(b *testing.B) {
	c, err := lock.New(redistest.Shared(b).Client(), lock.Config{})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	b.ReportAllocs()
	for b.Loop() {
		lease, err := c.Acquire(b.Context(), "free", lock.Options{})
		if err != nil {
			b.Fatal(err)
		}
		if err := lease.Release(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}
