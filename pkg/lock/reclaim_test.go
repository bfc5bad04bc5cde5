package lock

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/internal/store"
)

// A silentHandle counts its renewals, which hang until their context ends.
type silentHandle struct {
	store.Handle
	renewals atomic.Int32
}

func (h *silentHandle) Renew(ctx context.Context, _ time.Time, _ int) (store.Result, error) {
	h.renewals.Add(1)
	<-ctx.Done()
	return store.Result{}, ctx.Err()
}

func TestSilentNodeDoesNotHoldUpOtherReclaims(t *testing.T) {
	t.Parallel()
	c, handle := &Client{ctx: t.Context()}, &silentHandle{}
	const sessions = 2*reclaimsAtOnce + 1
	for range sessions {
		c.sessions.add(&session{
			client: c, handle: handle, options: &Options{}, entry: &protocol.Entry{}, values: t.Context(),
			timer: time.NewTimer(time.Hour), stopAt: math.MaxInt64,
		})
	}
	go c.sessions.renewAll()
	redistest.Eventually(t, "every session to ask", func() bool { return handle.renewals.Load() == sessions })
}
