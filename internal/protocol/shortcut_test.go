package protocol_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
)

// Each case changes one thing about a lock that the release's shortcut would otherwise delete whole.
func TestReleaseTakesItsShortcutOnlyForAnUndisturbedLock(t *testing.T) {
	rdb := redistest.Shared(t).Client()
	run := func(t *testing.T, op protocol.Op) protocol.Reply {
		t.Helper()
		result, err := rdb.Eval(t.Context(), op.Script().Source(), op.Keys(), op.Args(protocol.Env{ReceiptLife: time.Minute})...).Result()
		r, parseErr := protocol.ParseReply(op, result)
		if err != nil || parseErr != nil {
			t.Fatal(err, parseErr)
		}
		return r
	}
	ask := func(lock protocol.Keys, token, id string) protocol.Acquire {
		terms := protocol.Terms{ID: id, TTL: 60000}
		return protocol.Acquire{Request: &protocol.Request{Lock: lock, Token: token, Terms: terms, Details: details, Mode: protocol.Queue, WaiterLease: time.Minute}}
	}
	for name, c := range map[string]struct {
		disturb  func(*testing.T, *protocol.Release)
		want     protocol.Status
		shortcut bool
	}{
		"nothing": {func(*testing.T, *protocol.Release) {}, protocol.Released, true},
		"a waiter": {func(t *testing.T, op *protocol.Release) {
			run(t, ask(op.Lock, "rival", "2"))
		}, protocol.Released, false},
		"a revocation": {func(t *testing.T, op *protocol.Release) {
			run(t, protocol.Revoke{Call: protocol.Call{Lock: op.Lock, ID: "2"}, Token: op.Token, Grant: op.Grant})
		}, protocol.Revoked, false},
		"a deleted key": {func(t *testing.T, op *protocol.Release) {
			rdb.Del(t.Context(), op.Lock.Lock)
		}, protocol.Revoked, false},
		"a later grant to the same token": {func(t *testing.T, op *protocol.Release) {
			rdb.Del(t.Context(), op.Lock.Lock, op.Lock.State)
			run(t, ask(op.Lock, op.Token, "2"))
		}, protocol.Missing, false},
		"fences ahead of the clock": {func(_ *testing.T, op *protocol.Release) {
			op.LastFence = op.Fence + time.Hour.Microseconds()
		}, protocol.Released, false},
	} {
		t.Run(name, func(t *testing.T) {
			acquire := ask(protocol.KeysOf(t.Name()+rand.Text()), "T", "1")
			op := protocol.Release{
				Request: acquire.Request, Ending: protocol.Ending{Kind: protocol.KindEnd, Started: true},
				Grant: "1", Fence: run(t, acquire).Entry.Fence,
			}
			c.disturb(t, &op)
			if r := run(t, op); r.Status != c.want || (r.Now == 0) != c.shortcut {
				t.Errorf("got %s at time %d", r.Status, r.Now)
			}
		})
	}
}
