package transport

import (
	"net"
	"testing"

	"github.com/redis/go-redis/v9"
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
