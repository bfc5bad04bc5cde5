package protocol_test

import (
	"testing"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// A call that was held up may arrive after its retry has been answered, and its sender has moved on.
func TestLateCopyOfARefusedCallChangesNothing(t *testing.T) {
	t.Run("revoke", func(t *testing.T) {
		l := newTestLock(t)
		op := protocol.Revoke{Call: l.call(), Token: "T"}
		l.expect(op, protocol.Missing)
		l.expect(l.ask("T", "1"), protocol.Held)
		l.expect(op, protocol.Missing)
		l.expect(l.ask("T", "1"), protocol.Held)
	})
	t.Run("delete a foreign key", func(t *testing.T) {
		l := newTestLock(t)
		op := protocol.DeleteForeign{Call: l.call(), Type: "string", Content: []string{"locked"}}
		l.expect(op, protocol.Missing)
		l.rdb.Set(t.Context(), l.Lock, "locked", 0)
		l.expect(op, protocol.Missing)
		l.expect(l.ask("T", "1"), protocol.Waiting)
	})
	t.Run("forget", func(t *testing.T) {
		l := newTestLock(t)
		op := protocol.Forget{Call: l.call()}
		l.expect(op, protocol.Missing)
		l.rdb.LPush(t.Context(), l.History, "a run")
		l.expect(op, protocol.Missing)
		l.expect(protocol.Forget{Call: l.call()}, protocol.Released)
	})
}
