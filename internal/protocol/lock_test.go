package protocol_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
)

// A testLock is a new lock on the shared server, to run single scripts on.
type testLock struct {
	protocol.Keys
	t   *testing.T
	rdb *redis.Client
}

func newTestLock(t *testing.T) testLock {
	return testLock{protocol.KeysOf(rand.Text()), t, redistest.Shared(t).Client()}
}

func (l testLock) call() protocol.Call { return protocol.Call{Lock: l.Keys, ID: rand.Text()} }

func (l testLock) ask(token, id string) protocol.Acquire {
	return protocol.Acquire{Request: &protocol.Request{
		Lock: l.Keys, Token: token, Terms: protocol.Terms{ID: id, TTL: 60000}, Details: details, Mode: protocol.Queue, WaiterLease: time.Minute,
	}}
}

func (l testLock) expect(op protocol.Op, want protocol.Status) protocol.Reply {
	l.t.Helper()
	result, err := l.rdb.Eval(l.t.Context(), op.Script().Source(), op.Keys(), op.Args(protocol.Env{ReceiptLife: time.Minute})...).Result()
	r, parseErr := protocol.ParseReply(op, result)
	if err != nil || parseErr != nil || r.Status != want {
		l.t.Fatalf("%T: got %q (%v, %v), want %q", op, r.Status, err, parseErr, want)
	}
	return r
}
