package locktest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/rlock-dev/rlock/pkg/lock"
	"github.com/rlock-dev/rlock/pkg/locktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestExamples(test *testing.T) {
	test.Parallel()
	t = test
	ExampleNew()
	ExampleServer_Lose()
}

func TestServersShareNothing(t *testing.T) {
	t.Parallel()
	for range 2 {
		_, err := locktest.New(t).TryAcquire(t.Context(), "job", lock.Options{})
		want(t, err, nil)
	}
}

func TestClientsOfOneServerCompete(t *testing.T) {
	t.Parallel()
	server := locktest.NewServer(t)
	first, second := server.Client(lock.Config{}), server.Client(lock.Config{})
	held, err := first.Acquire(t.Context(), "job", lock.Options{})
	want(t, err, nil)
	_, err = second.TryAcquire(t.Context(), "job", lock.Options{})
	want(t, err, lock.ErrBusy)

	next, err := second.Acquire(t.Context(), "job", lock.Options{Waiting: func(lock.Queue) { _ = held.Release(t.Context()) }})
	want(t, err, nil)
	if next.Fence() <= held.Fence() {
		t.Errorf("the fence went from %d to %d", held.Fence(), next.Fence())
	}
}

func TestLoseReachesEveryHolderAndFreesTheLock(t *testing.T) {
	t.Parallel()
	server := locktest.NewServer(t)
	client := server.Client(lock.Config{Prefix: "app:"})
	var leases []*lock.Lease
	for range 2 {
		lease, err := client.Acquire(t.Context(), "job", lock.Options{Shared: true})
		want(t, err, nil)
		leases = append(leases, lease)
	}
	server.Lose("app:job")
	for _, lease := range leases {
		<-lease.Context().Done()
		want(t, context.Cause(lease.Context()), lock.ErrLost)
		want(t, lease.Release(t.Context()), lock.ErrLost)
	}
	_, err := client.TryAcquire(t.Context(), "job", lock.Options{})
	want(t, err, nil)
}

// A spy notes a failure in place of failing.
type spy struct {
	testing.TB
	failure string
}

func (s *spy) Errorf(format string, args ...any) { s.failure = fmt.Sprintf(format, args...) }

func TestLosingAFreeLockFailsTheTest(t *testing.T) {
	t.Parallel()
	test := &spy{TB: t}
	locktest.NewServer(test).Lose("typo")
	if !strings.Contains(test.failure, `"typo"`) {
		t.Errorf("the failure is %q", test.failure)
	}
}
