package redistest

import (
	"crypto/rand"
	"fmt"
	"os"
	"testing"
	"time"
)

// behindProxy returns the shared server, a proxy to it, and a key for this test.
func behindProxy(t *testing.T) (s *Server, p *Proxy, key string) {
	t.Parallel()
	s = Shared(t)
	return s, NewProxy(t, s.Addr), rand.Text()
}

func awaitValue(t *testing.T, s *Server, key, value string) {
	t.Helper()
	Eventually(t, "the value "+value, func() bool { return s.text("GET", key) == value })
}

func (c rawConn) expectSilence() {
	c.t.Helper()
	must(c.t, c.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, err := c.Read(make([]byte, 1))
	equal(c.t, "timed out", os.IsTimeout(err), true)
	must(c.t, c.SetReadDeadline(time.Time{}))
}

func TestSilence(t *testing.T) {
	s, p, key := behindProxy(t)
	conn := dial(t, p)
	p.Silence(BothWays)
	conn.send("INCR " + key)
	conn.expectSilence()
	equal(t, "value", s.text("GET", key), "")
	p.Silence(ToClient)
	awaitValue(t, s, key, "1")
	conn.expectSilence()
	p.Heal()
	conn.expect(":1")
	p.Cut()
	conn.expect("")
	dial(t, p).exchange("INCR "+key, ":2")
}

func TestLostReplies(t *testing.T) {
	s, p, key := behindProxy(t)
	trap, conn := p.DropReply(Named("incr")), dial(t, p)
	conn.send("PING", "INCR "+key, "PING")
	conn.expect("+PONG")
	Eventually(t, "the reply to be lost", trap.Sprung)
	conn.expectSilence()

	p.CutAtReply(Named("incr"))
	dial(t, p).exchange("INCR "+key, "")
	equal(t, "value", s.text("GET", key), "2")
	dial(t, p).exchange("INCR "+key, ":3")
}

func TestHeldRequestOutlivesItsSender(t *testing.T) {
	s, p, key := behindProxy(t)
	trap, conn := p.HoldRequest(Named("incr")), dial(t, p)
	conn.send("INCR " + key)
	Eventually(t, "the request to be caught", trap.Sprung)
	conn.Close()
	dial(t, p).exchange("INCR "+key, ":1")
	trap.Release()
	awaitValue(t, s, key, "2")
}

func TestMessages(t *testing.T) {
	s, p, channel := behindProxy(t)
	sub := p.Client().Subscribe(t.Context(), channel)
	next := func() string {
		reply, err := sub.Receive(t.Context())
		must(t, err)
		return fmt.Sprint(reply)
	}
	equal(t, "reply", next(), "subscribe: "+channel)

	p.DropMessages()
	s.Do("PUBLISH", channel, "lost")
	must(t, sub.Ping(t.Context()))
	equal(t, "reply", next(), "Pong")

	const delay = 50 * time.Millisecond
	p.Heal()
	p.DelayMessages(delay)
	start := time.Now()
	s.Do("PUBLISH", channel, "late")
	equal(t, "message", next(), "Message<"+channel+": late>")
	equal(t, "delayed", time.Since(start) >= delay, true)
}

func TestCountsAndLatency(t *testing.T) {
	_, p, _ := behindProxy(t)
	const latency = 20 * time.Millisecond
	p.SetLatency(latency)
	p.Record()
	conn, start := dial(t, p), time.Now()
	conn.exchange("SELECT 0", "+OK")
	conn.send("PING", "PING")
	conn.expect("+PONG")
	conn.expect("+PONG")
	equal(t, "delayed", time.Since(start) >= 2*latency, true)
	equal(t, "stats", p.Stats(), Stats{Connections: 1, RoundTrips: 2, Commands: 3})
	equal(t, "recording", fmt.Sprint(p.Recorded()), "[[SELECT 0] [PING] [PING]]")
}

func TestTLSPassesThrough(t *testing.T) {
	t.Parallel()
	s := StartTLS(t)
	options := s.Options()
	options.Addr = NewProxy(t, s.Addr).Addr
	must(t, newClient(t, options).Ping(t.Context()).Err())
}

// BenchmarkLatency shows how close a round trip comes to the millisecond asked for.
func BenchmarkLatency(b *testing.B) {
	p := NewProxy(b, Shared(b).Addr)
	p.SetLatency(time.Millisecond)
	client := p.Client()
	for b.Loop() {
		must(b, client.Ping(b.Context()).Err())
	}
}
