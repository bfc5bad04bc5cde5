package main

import (
	"context"
	"testing"

	"github.com/rlock-dev/rlock/pkg/lock"
	"github.com/rlock-dev/rlock/pkg/locktest"
)

func TestLeadPassesOnAfterALossAndAfterAStop(t *testing.T) {
	server := locktest.NewServer(t)
	type term struct {
		candidate int
		fence     int64
	}
	terms, ended := make(chan term), make(chan error)
	var stops [2]context.CancelFunc
	for candidate := range stops {
		ctx, stop := context.WithCancel(t.Context())
		stops[candidate] = stop
		locks := server.Client(lock.Config{})
		go func() {
			ended <- campaign(ctx, locks, func(ctx context.Context, lease *lock.Lease) error {
				terms <- term{candidate, lease.Fence()}
				<-ctx.Done()
				return ctx.Err()
			})
		}()
	}

	first := <-terms
	server.Lose("leader")
	second := <-terms
	stops[second.candidate]()
	third := <-terms
	stops[third.candidate]()
	if third.candidate == second.candidate || second.fence <= first.fence || third.fence <= second.fence {
		t.Errorf("the terms were %v, %v and %v", first, second, third)
	}
	for range stops {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}
}
