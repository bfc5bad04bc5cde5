package transport

import (
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestReplicaThatShutsDownAsItIsAskedIsHarmless(t *testing.T) {
	replica, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		conn, err := replica.Accept()
		replica.Close()
		if err == nil {
			conn.Close()
		}
	}()
	addr := replica.Addr().String()
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	defer rdb.Close()
	d, err := New(rdb, Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if got := newNode(d, rdb).roleAt(t.Context(), addr, "primary"); got != harmless {
		t.Errorf("its role is %d", got)
	}
}

func TestLateAnswerOfAPromotedReplicaServesTheNextCall(t *testing.T) {
	replica := redistest.Start(t)
	proxy := redistest.NewProxy(t, replica.Addr)
	d, err := New(proxy.Client(), Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	n := newNode(d, d.seed)
	expect := func(want role) {
		t.Helper()
		proxy.Silence(redistest.ToClient)
		defer proxy.Heal()
		if got := n.roleAt(t.Context(), proxy.Addr, "primary"); got != want {
			t.Fatalf("its role is %d, not %d", got, want)
		}
	}
	forgetAnswer := func() {
		p := n.probe(proxy.Addr)
		p.mu.Lock() // which waits for the answer
		defer p.mu.Unlock()
		p.asked = 0
	}
	expect(silent)
	forgetAnswer()
	expect(promoted)
	forgetAnswer()
	n.probe(proxy.Addr).met.Store(true)
	n.meet([]string{proxy.Addr}) // it has confirmed a write again
	expect(silent)
}
