package redistest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if os.Getenv("REDISTEST_ABANDON") != "" {
		s := Start(new(Standalone))
		s.Pause()
		_ = os.RemoveAll(s.dir)
		fmt.Println(s.Addr)
		os.Exit(0)
	}
	logging.Disable()
	goleak.VerifyTestMain(m)
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestServerDiesWithItsProgram(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "REDISTEST_ABANDON=1")
	out, err := cmd.Output()
	must(t, err)
	Eventually(t, "the port to be free", func() bool {
		listener, err := net.Listen("tcp", strings.TrimSpace(string(out)))
		return err == nil && listener.Close() == nil
	})
}

func TestRestart(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(T, ...string) *Server{"tcp": Start, "tls": StartTLS, "unix": StartUnix} {
		t.Run(name, func(t *testing.T) {
			s := start(t, "--requirepass", "secret")
			s.Do("SET", "k", "saved")
			s.Save()
			s.Restart()
			equal(t, "after an empty restart", s.Do("EXISTS", "k").Val(), any(int64(0)))
			s.RestartFromSnapshot()
			equal(t, "from the snapshot", s.text("GET", "k"), "saved")
		})
	}
}

func TestShared(t *testing.T) {
	t.Parallel()
	Shared(t).Do("SET", t.Name(), "v")
	equal(t, "value", Shared(t).text("GET", t.Name()), "v")
}

func TestReplicated(t *testing.T) {
	t.Parallel()
	r := StartReplicated(t, 2, "--requirepass", "secret")
	client := r.Primary.Client()
	must(t, client.Set(t.Context(), "k", "v", 0).Err())
	equal(t, "confirmations", client.Wait(t.Context(), 2, patience).Val(), 2)
	r.Replicas[0].Restart()
	Eventually(t, "the replica to catch up", func() bool { return r.Replicas[0].text("GET", "k") == "v" })
}

func TestSentinelReplacesAnIsolatedPrimary(t *testing.T) {
	t.Parallel()
	g := StartSentinel(t, SentinelConfig{Replicas: 1, Password: "one", SentinelPassword: "two"})
	old := g.Primary()
	conn := dial(t, g.Proxy(old))
	conn.exchange("AUTH one", "+OK")
	g.Isolate(old)
	conn.exchange("SET k v", "+OK")
	promoted := g.WaitFailover(old)
	conn.exchange("INCR n", ":1")
	equal(t, "keys on the new primary", promoted.Do("DBSIZE").Val(), any(int64(0)))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, 1)
	must(t, c.Client().MSet(t.Context(), "{k}1", "v", "{k}2", "v").Err())

	m := c.BeginMigration("k")
	m.Move("{k}1")
	_, asks := redis.IsAskError(m.From.try("GET", "{k}1").Err())
	equal(t, "redirected", asks, true)
	equal(t, "owner on the way", c.Owner("k"), m.From)
	m.Finish()
	equal(t, "owner", c.Owner("k"), m.To)

	client := m.To.Client()
	must(t, client.Set(t.Context(), "k", "v", 0).Err())
	equal(t, "confirmations", client.Wait(t.Context(), 1, patience).Val(), 1)
	equal(t, "after the failover", c.Failover("k").text("GET", "{k}2"), "v")
}

// A rawConn is a client that does nothing behind the test's back.
type rawConn struct {
	net.Conn
	t     *testing.T
	lines *bufio.Scanner
}

func dial(t *testing.T, p *Proxy) rawConn {
	conn, err := net.Dial("tcp", p.Addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return rawConn{conn, t, bufio.NewScanner(conn)}
}

func (c rawConn) send(commands ...string) {
	var out []byte
	for _, command := range commands {
		words := strings.Fields(command)
		out = fmt.Appendf(out, "*%d\r\n", len(words))
		for _, word := range words {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(word), word)
		}
	}
	_, err := c.Write(out)
	must(c.t, err)
}

// expect reads one line, which is empty once the connection has closed.
func (c rawConn) expect(line string) {
	c.t.Helper()
	c.lines.Scan()
	equal(c.t, "reply", c.lines.Text(), line)
}

func (c rawConn) exchange(command, reply string) {
	c.t.Helper()
	c.send(command)
	c.expect(reply)
}
