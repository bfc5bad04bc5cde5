package lock

import (
	"log/slog"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

func TestOutageDoesNotCountAsTimeThatTheServerWasClosed(t *testing.T) {
	before := time.Now().Add(-maxClosed - time.Second)
	w := &waiter{
		client:  &Client{config: Config{Logger: slog.New(slog.DiscardHandler)}},
		options: &Options{TTL: DefaultTTL}, mode: protocol.Queue, reached: before, closed: before,
	}
	for _, err := range []error{fault.ErrNoAnswer, nil} {
		if pause, o := w.classify(&store.Result{Closed: fault.ErrStarting}, err); pause == 0 {
			t.Fatalf("the waiter gave up: %v", o.err)
		}
	}
}
