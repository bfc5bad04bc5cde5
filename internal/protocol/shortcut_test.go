package protocol_test

import (
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// Each case changes one thing about a lock that the release's shortcut would otherwise delete whole.
func TestReleaseTakesItsShortcutOnlyForAnUndisturbedLock(t *testing.T) {
	for name, c := range map[string]struct {
		disturb func(testLock, *protocol.Release)
		want    protocol.Status
	}{
		"nothing": {func(testLock, *protocol.Release) {}, protocol.Released},
		"a waiter": {func(l testLock, _ *protocol.Release) {
			l.expect(l.ask("rival", "2"), protocol.Waiting)
		}, protocol.Released},
		"a revocation": {func(l testLock, op *protocol.Release) {
			l.expect(protocol.Revoke{Call: l.call(), Token: op.Token, Grant: op.Grant}, protocol.Revoking)
		}, protocol.Revoked},
		"a deleted key": {func(l testLock, _ *protocol.Release) {
			l.rdb.Del(l.t.Context(), l.Lock)
		}, protocol.Revoked},
		"a later grant to the same token": {func(l testLock, op *protocol.Release) {
			l.rdb.Del(l.t.Context(), l.Lock, l.State)
			l.expect(l.ask(op.Token, "2"), protocol.Held)
		}, protocol.Missing},
		"fences ahead of the clock": {func(_ testLock, op *protocol.Release) {
			op.LastFence = op.Fence + time.Hour.Microseconds()
		}, protocol.Released},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTestLock(t)
			acquire := l.ask("T", "1")
			op := protocol.Release{
				Request: acquire.Request, Ending: protocol.Ending{Kind: protocol.KindEnd, Started: true},
				Grant: "1", Fence: l.expect(acquire, protocol.Held).Entry.Fence,
			}
			c.disturb(l, &op)
			if shortcut := l.expect(op, c.want).Now == 0; shortcut != (name == "nothing") {
				t.Errorf("it took the shortcut: %v", shortcut)
			}
		})
	}
}
