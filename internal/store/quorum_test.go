package store

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/internal/transport"
)

func TestRequestOfOneRoundMeetsTheGrantOfAnother(t *testing.T) {
	servers := redistest.Servers{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
	servers.WaitSettled()
	rdbs := []redis.UniversalClient{servers[0].Client(), servers[1].Client(), servers[2].Client()}
	quorum, err := NewQuorum(rdbs, transport.Config{Timeout: time.Minute, OnTrouble: func(error) {}, OnNewEpoch: func() {}})
	if err != nil {
		t.Fatal(err)
	}
	defer quorum.Close()

	for name, c := range map[string]struct{ holder, asker, keysLeft int64 }{"undoes an earlier one": {0, 1, 0}, "leaves a later one": {1, 0, 1}} {
		q := &quorumHandle{Quorum: quorum, request: protocol.Request{
			Lock: protocol.KeysOf(name), Token: "token", Terms: protocol.Terms{ID: "id", TTL: 600_000}, Mode: protocol.TryAgain,
		}}
		rounds := []*member{q.nextRound()[0], q.nextRound()[0]}
		if r, err := q.acquireOn(t.Context(), rounds[c.holder]); r.Status != protocol.Held {
			t.Fatal(name, r.Status, err)
		}
		r, err := q.acquireOn(t.Context(), rounds[c.asker])
		if left := rdbs[0].Exists(t.Context(), name).Val(); r.Status != protocol.Busy || left != c.keysLeft {
			t.Errorf("%s: %s, %v, and %d keys left", name, r.Status, err, left)
		}
	}
}
