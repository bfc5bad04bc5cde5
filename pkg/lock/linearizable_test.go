package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// turn is a grant, or its end.
type turn struct {
	ends   bool
	fence  int64
	slot   int
	shared bool
}

const poolSize = 2

// room is a plain lock with fences: who is inside, and the highest fence that has ever been alone there.
type room struct {
	inside []turn
	fence  int64
}

func (r room) step(in turn) (bool, room) {
	if in.ends {
		return true, room{slices.DeleteFunc(slices.Clone(r.inside), func(t turn) bool { return t.fence == in.fence }), r.fence}
	}
	clashes := func(other turn) bool {
		readers, inPool := in.shared && other.shared, in.slot > 0 && other.slot > 0 && in.slot != other.slot
		return !readers && !inPool
	}
	allowed := in.fence > r.fence && in.slot <= poolSize && !slices.ContainsFunc(r.inside, clashes)
	return allowed, room{append(slices.Clone(r.inside), in), in.fence}
}

var roomModel = porcupine.Model{
	Init: func() any { return room{} },
	Step: func(state, input, _ any) (bool, any) { return state.(room).step(input.(turn)) },
	Equal: func(a, b any) bool {
		return a.(room).fence == b.(room).fence && slices.Equal(a.(room).inside, b.(room).inside)
	},
}

// TestLinearizable has clients of every kind take turns through links that keep failing.
// A turn lasts from the grant until the holder is done or its lease says that time is up.
func TestLinearizable(t *testing.T) {
	_, _, name := setup(t)
	var (
		mu      sync.Mutex
		history []porcupine.Operation
		clock   atomic.Int64
		losses  atomic.Int64
		passes  atomic.Int64
		tokens  sync.Map
		workers sync.WaitGroup
	)
	// The first four share a client, and so also pass the lock on among themselves.
	inLine, inLinesProxy := proxied(t, lock.Config{Timeout: 400 * time.Millisecond})
	kinds := []lock.Options{exclusive, exclusive, exclusive, exclusive, exclusive, exclusive, shared, shared, {Limit: poolSize}, {Limit: poolSize}, {Limit: poolSize}}
	for id, options := range kinds {
		c, proxy := inLine, inLinesProxy
		if id >= 4 {
			c, proxy = proxied(t, lock.Config{Timeout: 400 * time.Millisecond})
		}
		random := rand.New(rand.NewPCG(1, uint64(id)))
		options.TTL = 300 * time.Millisecond
		workers.Go(func() {
			for round := 0; round < 20; {
				mishap(random, proxy)
				called := clock.Add(1)
				lease, err := c.Acquire(t.Context(), name, options)
				if errors.Is(err, lock.ErrUnavailable) {
					continue
				} else if err != nil {
					t.Error(err)
					return
				}
				round++
				if _, passed := tokens.LoadOrStore(lease.Token(), true); passed {
					passes.Add(1)
				}
				began := clock.Add(1)
				ended := began
				if round == 10 {
					proxy.Silence(redistest.BothWays)
				}
				// Work goes on to the very end of the lease, past the context's warning.
				for work := 0; work < 3 || round == 10; work++ {
					now := clock.Add(1)
					if lease.TimeLeft() == 0 {
						break
					}
					ended = now
					time.Sleep(time.Millisecond)
				}
				mishap(random, proxy)
				if errors.Is(lease.Release(context.Background()), lock.ErrLost) {
					losses.Add(1)
				}
				proxy.Heal()
				if ended == began {
					continue // the lease was over before any work was done
				}
				grant := turn{fence: lease.Fence(), slot: lease.Slot(), shared: options.Shared}
				mu.Lock()
				history = append(history,
					porcupine.Operation{ClientId: id, Call: called, Return: began, Input: grant},
					porcupine.Operation{ClientId: id, Call: ended, Return: ended, Input: turn{ends: true, fence: grant.fence}})
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	if losses.Load() < 8 || passes.Load() == 0 || len(history) < 200 {
		t.Fatalf("too tame a run: %d losses and %d local hand-overs in %d operations", losses.Load(), passes.Load(), len(history))
	}
	equal(t, "porcupine's verdict", porcupine.CheckOperationsTimeout(roomModel, history, patience), porcupine.Ok)
}

func mishap(random *rand.Rand, proxy *redistest.Proxy) {
	switch random.IntN(16) {
	case 0:
		proxy.CutAtReply(isScript)
	case 1:
		proxy.DropReply(isScript)
	case 2:
		time.AfterFunc(300*time.Millisecond, proxy.HoldRequest(isScript).Release)
	case 3:
		proxy.DelayMessages(200 * time.Millisecond)
	case 4:
		proxy.DropMessages()
	case 5:
		proxy.Cut()
	}
}
