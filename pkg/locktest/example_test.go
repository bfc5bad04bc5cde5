package locktest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rlock-dev/rlock/pkg/lock"
	"github.com/rlock-dev/rlock/pkg/locktest"
)

var t *testing.T // stands for the parameter of your test

func ExampleNew() {
	locks := locktest.New(t)

	err := locks.Do(t.Context(), "report", lock.Options{}, func(context.Context, *lock.Lease) error {
		return nil // the work
	})
	if err != nil {
		t.Fatal(err)
	}
}

func ExampleServer_Lose() {
	server := locktest.NewServer(t)
	locks := server.Client(lock.Config{})

	err := locks.Do(t.Context(), "report", lock.Options{}, func(ctx context.Context, _ *lock.Lease) error {
		server.Lose("report")
		<-ctx.Done() // the work must stop here
		return nil
	})
	if !errors.Is(err, lock.ErrLost) {
		t.Errorf("got %v, want a lost lock", err)
	}
}
