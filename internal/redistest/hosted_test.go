package redistest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestRetargetMovesOnlyNewConnections(t *testing.T) {
	_, p, key := behindProxy(t)
	old := dial(t, p)
	old.exchange("INCR "+key, ":1")
	p.Retarget(Start(t).Addr)
	dial(t, p).exchange("INCR "+key, ":1")
	old.exchange("INCR "+key, ":2")
}

func TestKeepOut(t *testing.T) {
	_, p, _ := behindProxy(t)
	old := dial(t, p)
	old.exchange("PING", "+PONG")
	p.KeepOut(time.Hour)
	dial(t, p).expect("")
	old.exchange("PING", "+PONG")

	p.KeepOut(10 * time.Millisecond)
	client := p.Client()
	Eventually(t, "a client to be let in", func() bool { return client.Ping(t.Context()).Err() == nil })
}

func TestClosePort(t *testing.T) {
	t.Parallel()
	s := Start(t)
	old := s.Client()
	must(t, old.Ping(t.Context()).Err())
	reopen := s.ClosePort()
	_, err := net.Dial("tcp", s.Addr)
	equal(t, "refused", errors.Is(err, syscall.ECONNREFUSED), true)
	must(t, old.Set(t.Context(), "k", "v", 0).Err())
	reopen()
	equal(t, "value", s.text("GET", "k"), "v")
}

func TestRewrite(t *testing.T) {
	_, p, key := behindProxy(t)
	p.Record()
	p.Rewrite(func(c Command) Command {
		c[0] = "INCRBY"
		return append(c, "10")
	})
	conn := dial(t, p)
	conn.send("INCR "+key, "INCR "+key)
	conn.expect(":10")
	conn.expect(":20")
	equal(t, "recorded", p.Recorded()[0][0], "INCR")
}

func TestInfoHiddenFromScripts(t *testing.T) {
	t.Parallel()
	s, p := StartHidingInfo(t)
	client := p.Client()
	equal(t, "at top level", strings.Contains(client.Info(t.Context()).Val(), "run_id:"+s.Info("run_id")+"\r"), true)
	err := client.Eval(t.Context(), "return redis.call('INFO')", nil).Err()
	equal(t, fmt.Sprint("in a script: ", err), strings.Contains(fmt.Sprint(err), "Unknown"), true)
}

func TestSetClock(t *testing.T) {
	s, p, key := behindProxy(t)
	client, other := p.Client(), rand.Text()
	script := redis.NewScript(`
		local time = redis.call('TIME')
		local in_an_hour = string.format('%d', (time[1] + 3600) * 1000)
		redis.call('SET', KEYS[1], 'v', 'PXAT', in_an_hour)
		redis.call('SET', KEYS[2], 'v')
		redis.pcall('PEXPIREAT', KEYS[2], in_an_hour)
		return time[1] * 1e6 + time[2]`)
	must(t, script.Load(t.Context(), s.Client()).Err()) // the server knows it, and the proxy does not

	for _, offset := range []time.Duration{0, -24 * time.Hour, 24 * time.Hour} {
		p.SetClock(Clock{Offset: offset, Resolution: time.Millisecond})
		micros, err := script.Run(t.Context(), client, []string{key, other}).Int64()
		must(t, err)
		for _, now := range []time.Time{time.UnixMicro(micros), client.Time(t.Context()).Val()} {
			equal(t, "offset", time.Until(now).Round(time.Hour), offset)
			equal(t, "part of a millisecond", now.UnixMicro()%1000, 0)
		}
		equal(t, "time left by PXAT", client.PTTL(t.Context(), key).Val().Round(time.Hour), time.Hour)
		equal(t, "time left by PEXPIREAT", client.PTTL(t.Context(), other).Val().Round(time.Hour), time.Hour)
	}
}
