package redistest

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// A Server is one Redis process, which keeps its address across restarts.
type Server struct {
	Addr     string // host:port, or the path of a unix socket
	Password string // from --requirepass
	TLS      *Certs // nil unless started by StartTLS

	t        T
	network  string
	dir      string
	args     []string
	process  *process // nil while it is down
	snapshot []byte
	launches int
	infoName string // of the INFO command
}

// Start runs a server until the test ends. The arguments are redis-server's own,
// such as "--maxmemory", "1mb".
func Start(t T, args ...string) *Server {
	t.Helper()
	return startTCP(t, "", "--port", args)
}

// StartUnix runs a server that listens only on a unix socket.
func StartUnix(t T, args ...string) *Server {
	t.Helper()
	var short Standalone // t.TempDir can be too long for a socket's path
	t.Cleanup(short.Close)
	path := filepath.Join(short.TempDir(), "redis.sock")
	s := newServer(t, "unix", path, "", slices.Concat(args, []string{"--unixsocket", path}))
	must(t, s.launch())
	return s
}

// StartHidingInfo imitates a hosted service on which INFO works, but not inside scripts. Clients must use the proxy.
func StartHidingInfo(t T, args ...string) (*Server, *Proxy) {
	t.Helper()
	const hidden = "XXINFO"
	s := Start(t, slices.Concat(args, []string{"--rename-command", "INFO", hidden})...)
	s.infoName = hidden
	p := NewProxy(t, s.Addr)
	p.Rewrite(func(c Command) Command {
		if c.Is("info") {
			c[0] = hidden
		}
		return c
	})
	return s, p
}

var shared = sync.OnceValue(func() *Server {
	forever := new(Standalone)
	s := Start(forever)
	must(forever, os.RemoveAll(s.dir)) // there will be no later chance
	return s
})

// Shared returns a settled server that all tests of this binary share. They must
// keep to keys of their own, and not stop, flush or reconfigure it.
func Shared(t T) *Server {
	t.Helper()
	s := &Server{Addr: shared().Addr, network: "tcp", infoName: "INFO", t: t}
	s.WaitSettled()
	return s
}

func startTCP(t T, config, portFlag string, args []string) *Server {
	t.Helper()
	for {
		port := strconv.Itoa(reservePort(t))
		s := newServer(t, "tcp", net.JoinHostPort(loopback, port), config, slices.Concat(args, []string{portFlag, port}))
		err := s.launch()
		if err == nil || !strings.Contains(err.Error(), "Address already in use") {
			must(t, err)
			return s
		}
	}
}

func newServer(t T, network, addr, config string, args []string) *Server {
	t.Helper()
	s := &Server{Addr: addr, t: t, network: network, infoName: "INFO", dir: t.TempDir()}
	file := filepath.Join(s.dir, "redis.conf")
	config = "bind " + loopback + "\nport 0\nsave \"\"\nrepl-diskless-sync no\n" + config
	must(t, os.WriteFile(file, []byte(config), 0o600))
	s.args = append([]string{file}, args...)
	if i := slices.Index(args, "--requirepass"); i >= 0 {
		s.Password = args[i+1]
	}
	t.Cleanup(s.Kill)
	return s
}

func (s *Server) launch() (err error) {
	s.t.Helper()
	s.launches++
	s.process, err = spawn(s.t, s.dir, s.args)
	return err
}

// URL returns the server's URL, with its password if it has one.
func (s *Server) URL() string {
	u := url.URL{Scheme: "redis", Host: s.Addr, User: userinfo(s.Password)}
	switch {
	case s.TLS != nil:
		u.Scheme = "rediss"
	case s.network == "unix":
		u.Scheme, u.Host, u.Path = "unix", "", s.Addr
	}
	return u.String()
}

func userinfo(password string) *url.Userinfo {
	if password == "" {
		return nil
	}
	return url.UserPassword("", password)
}

// Options returns what a client needs to reach the server. Such a client obeys
// deadlines and repeats nothing by itself.
func (s *Server) Options() *redis.Options {
	options := clientOptions(s.Addr)
	options.Network, options.Password = s.network, s.Password
	if s.TLS != nil {
		options.TLSConfig = s.TLS.Config.Clone()
	}
	return options
}

func clientOptions(addr string) *redis.Options {
	return &redis.Options{
		Addr:                     addr,
		Protocol:                 2,
		ContextTimeoutEnabled:    true,
		MaxRetries:               -1,
		DialerRetries:            1,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// Client returns a new client, which is closed when the test ends.
func (s *Server) Client() *redis.Client { return newClient(s.t, s.Options()) }

func newClient(t T, options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	return client
}

// Do runs one command on a connection of its own, and fails the test on an error.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.try(args...)
	if err := cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
		s.t.Fatalf("redistest: %v on %s: %v", args, s.Addr, err)
	}
	return cmd
}

func (s *Server) try(args ...any) *redis.Cmd {
	client := redis.NewClient(s.Options())
	defer client.Close()
	return client.Do(context.Background(), args...)
}

// text returns a command's reply, or "" if there is none.
func (s *Server) text(args ...any) string {
	text, _ := s.try(args...).Text()
	return text
}

// Info returns one field of INFO, or "" if the server does not give it.
func (s *Server) Info(field string) string {
	_, rest, _ := strings.Cut(s.text(s.infoName), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Kill ends the server without warning, if it is running.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Restart kills the server if need be, and starts it again with no keys.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := os.Remove(s.dumpFile()); !errors.Is(err, fs.ErrNotExist) {
		must(s.t, err)
	}
	must(s.t, s.launch())
}

// Save takes the snapshot for RestartFromSnapshot.
func (s *Server) Save() {
	s.t.Helper()
	s.Do("SAVE")
	var err error
	s.snapshot, err = os.ReadFile(s.dumpFile())
	must(s.t, err)
}

// RestartFromSnapshot is like Restart, but brings back the keys as of the last Save.
func (s *Server) RestartFromSnapshot() {
	s.t.Helper()
	s.Kill()
	must(s.t, os.WriteFile(s.dumpFile(), s.snapshot, 0o600))
	must(s.t, s.launch())
}

func (s *Server) dumpFile() string { return filepath.Join(s.dir, "dump.rdb") }

// FailToSave has the server refuse writes with MISCONF, as when its disk is full.
func (s *Server) FailToSave() {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Join(s.dumpFile(), "in the way"), 0o700))
	s.Do("CONFIG", "SET", "save", "3600 1")
	s.Do("BGSAVE")
	Eventually(s.t, "the snapshot to fail", func() bool { return s.Info("rdb_last_bgsave_status") == "err" })
}

// ClosePort has a plain TCP server refuse new connections until reopen is called. It keeps its old ones, and its keys.
func (s *Server) ClosePort() (reopen func()) {
	s.t.Helper()
	wayBack := s.Client() // its one connection outlives the port
	setPort := func(port string) { must(s.t, wayBack.ConfigSet(context.Background(), "port", port).Err()) }
	setPort("0")
	return func() { setPort(portOf(s.Addr)) }
}

// Pause freezes the server. Connections stay open and new ones are accepted.
func (s *Server) Pause() { must(s.t, s.process.Signal(syscall.SIGSTOP)) }

// Resume undoes Pause.
func (s *Server) Resume() { must(s.t, s.process.Signal(syscall.SIGCONT)) }

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
