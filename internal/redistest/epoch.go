package redistest

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// WaitSettled returns once the server grants locks that have no prefix.
func (s *Server) WaitSettled() {
	s.t.Helper()
	s.Settle("")
}

// Settle returns once the server grants locks with this prefix. It begins an epoch as a client would. On a
// server that has never been restarted there is no holder to wait for, so that epoch opens at once.
func (s *Server) Settle(prefix string) {
	s.t.Helper()
	info := protocol.ParseInfo(s.text(s.infoName))
	if info.Role == "slave" || info.Mode == "sentinel" {
		return
	}
	update := protocol.EpochUpdate{RunID: info.RunID, SetReplicas: len(info.Replicas) > 0, Replicas: info.Replicas}
	if s.launches > 1 {
		update.Window = 2 * time.Second
	}
	n := 0
	Eventually(s.t, s.Addr+" to settle", func() bool {
		key := protocol.EpochKey(prefix, n)
		marker, err := s.try(append([]any{"EVAL", protocol.EpochScript(0, key).Source(), 1, key}, update.Args()...)...).Text()
		if _, elsewhere := redis.IsMovedError(err); elsewhere {
			n++
		}
		return err == nil && time.Now().UnixMilli() > protocol.ParseEpoch(marker).Opens
	})
}
