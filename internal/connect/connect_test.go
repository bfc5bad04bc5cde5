package connect

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // left by fuzzing
}

func open(t *testing.T, url string, s Settings) Server {
	t.Helper()
	s.URLs = []string{url}
	servers, err := Open(s)
	must(t, err)
	t.Cleanup(func() { servers[0].Close() })
	return servers[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v; want an error with %q and no secret", err, part)
	}
}

// write does what a lock does: a script and something more, in one pipeline.
func write(ctx context.Context, s Server, key string) error {
	_, err := s.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Eval(ctx, "return redis.call('SET', KEYS[1], 'v')", []string{key})
		pipe.Ping(ctx)
		return nil
	})
	return err
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	certs, other := redistest.NewCerts(t), redistest.NewCerts(t)
	secure := []string{"rediss://h"}
	for _, c := range []struct {
		Settings
		want string
	}{
		{Settings{}, "no Redis URL"},
		{Settings{URLs: []string{"a", "redis://u:1?SECRET@b"}}, "number 2"},
		{Settings{URLs: []string{"a", "b", "redis://:SECRET@A:6379/1"}}, "twice"},
		{Settings{URLs: []string{"localhost", "127.0.0.1"}}, "twice"},
		{Settings{URLs: []string{"unix:///a/s", "unix:///a//s"}}, "twice"},
		{Settings{URLs: []string{"redis+sentinel://a,b/m", "redis+sentinel://b,c/m"}}, "twice"},
		{Settings{URLs: []string{"rediss://a", "b"}, TLSCA: certs.CA}, "b:6379 does not ask for TLS"},
		{Settings{URLs: secure, TLSCA: certs.Key}, "no PEM certificate"},
		{Settings{URLs: secure, TLSCert: certs.Cert}, "together"},
		{Settings{URLs: secure, TLSCert: certs.Cert, TLSKey: "SECRET"}, "TLS key file: no such file"},
		{Settings{URLs: secure, TLSCert: certs.Cert, TLSKey: other.Key}, "does not match"},
	} {
		_, err := Open(c.Settings)
		wantError(t, err, c.want)
	}
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	p := redistest.NewProxy(t, redistest.Shared(t).Addr)
	want := func(stats redistest.Stats) {
		t.Helper()
		if got := p.Stats(); got != stats {
			t.Errorf("got %+v, want %+v", got, stats)
		}
		p.ResetStats()
	}
	via := Via("test", func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", p.Addr) })
	defer via.Close()
	for _, s := range []Server{open(t, p.Addr, Settings{}), via} {
		must(t, write(t.Context(), s, rand.Text()))
		want(redistest.Stats{Connections: 1, RoundTrips: 1, Commands: 2})
		must(t, s.Client.Ping(t.Context()).Err())
		want(redistest.Stats{RoundTrips: 1, Commands: 1})
	}
	must(t, open(t, p.Addr, Settings{}).Client.Ping(t.Context()).Err())
	want(redistest.Stats{Connections: 1, RoundTrips: 1, Commands: 1})
}

func TestCredentialsFailClosed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t) // whose default user is open to all
	server.Do("ACL", "SETUSER", "u", "on", ">right", "~*", "+@all")
	for url, want := range map[string]string{
		"redis://u:SECRET@" + server.Addr:        "WRONGPASS",
		"redis://u@" + server.Addr:               "WRONGPASS",
		"redis://SECRET@" + server.Addr:          "WRONGPASS",
		"redis://u:right@" + server.Addr + "/99": "out of range",
		"redis://" + server.Addr + "/99":         "out of range",
	} {
		wantError(t, write(t.Context(), open(t, url, Settings{}), "k"), want)
	}
	if keys := server.Info("db0"); keys != "" {
		t.Errorf("a refused client wrote: %s", keys)
	}
	for url, password := range map[string]string{"redis://u@": "right", "redis://u:right@": "outranked"} {
		info, err := open(t, url+server.Addr+"/2", Settings{Password: password}).Client.Do(t.Context(), "CLIENT", "INFO").Text()
		if !strings.Contains(info, " user=u ") || !strings.Contains(info, " db=2 ") {
			t.Errorf("%s: connected as %q, %v", url, info, err)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	must(t, write(t.Context(), open(t, redistest.StartUnix(t, "--requirepass", "p").URL(), Settings{}), "k"))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	files := Settings{TLSCA: server.TLS.CA, TLSCert: server.TLS.Cert, TLSKey: server.TLS.Key}
	must(t, write(t.Context(), open(t, server.URL(), files), "k"))

	misnamed := open(t, strings.Replace(server.URL(), "127.0.0.1", "localhost", 1), files)
	wantError(t, write(t.Context(), misnamed, "k"), "x509")
	must(t, pingNode(t, misnamed, server.Addr))

	if write(t.Context(), open(t, server.URL(), Settings{TLSCA: files.TLSCA}), "k") == nil {
		t.Error("admitted with no client certificate")
	}
	files.TLSCA = ""
	wantError(t, write(t.Context(), open(t, server.URL(), files), "k"), "x509")
}

func TestFirstCallAfterAnOutageSucceeds(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL(), Settings{})
	must(t, write(t.Context(), s, "k"))
	server.Kill()
	for range 3 * s.Client.Options().PoolSize {
		if err := write(t.Context(), s, "k"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("got %v, want a refused connection", err)
		}
	}
	server.Restart()
	must(t, write(t.Context(), s, "k"))
}

func TestOnlyTheContextLimitsAWait(t *testing.T) {
	t.Parallel()
	p := redistest.NewProxy(t, redistest.Shared(t).Addr)
	s := open(t, p.Addr, Settings{})
	if limit := s.Client.Options().ReadTimeout; limit != 0 {
		t.Errorf("reads are limited to %v", limit)
	}
	p.Silence(redistest.ToClient)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := write(ctx, s, rand.Text()); !errors.Is(err, context.DeadlineExceeded) && !os.IsTimeout(err) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestMissingPasswordIsNamed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "p")
	for _, args := range [][]any{nil, make([]any, 20), {strings.Repeat("x", 20<<10)}, {strings.Repeat("x", 1<<20)}} {
		wantError(t, open(t, server.Addr, Settings{}).Client.Eval(t.Context(), "return 1", nil, args...).Err(), "NOAUTH")
		pipe := open(t, server.Addr, Settings{}).Client.Pipeline()
		eval := pipe.Eval(t.Context(), "return 1", nil, args...)
		pipe.Ping(t.Context())
		_, err := pipe.Exec(t.Context())
		wantError(t, err, "NOAUTH")
		wantError(t, eval.Err(), "NOAUTH")
	}
}
