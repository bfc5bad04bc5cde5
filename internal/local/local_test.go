package local

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestMain(m *testing.M) {
	if IsServer() {
		os.Exit(Serve())
	}
	if dir := os.Getenv("LOCAL_TEST_DIAL"); dir != "" {
		if _, err := Dial(context.Background(), dir); err != nil {
			panic(err)
		}
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// A site is a directory for one test's servers.
type site struct {
	home
	t *testing.T
}

func newSite(t *testing.T) site {
	t.Parallel()
	var short redistest.Standalone
	s := site{home(filepath.Join(short.TempDir(), "local")), t}
	t.Cleanup(short.Close)
	t.Cleanup(s.kill)
	return s
}

func (s site) client() *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: s.path(socketFile), Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: time.Minute,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) { return Dial(ctx, string(s.home)) },
	})
	s.t.Cleanup(func() { client.Close() })
	return client
}

// info reads a field as the lock does, from inside a script.
func info(client *redis.Client, field string) string {
	const script = `return string.match(redis.pcall('INFO'), ARGV[1] .. ':(%w+)')`
	cmd := client.Eval(context.Background(), script, nil, field)
	if cmd.Err() != nil {
		return cmd.Err().Error()
	}
	return fmt.Sprint(cmd.Val())
}

func number(t *testing.T, client *redis.Client, field string) int {
	t.Helper()
	n, err := strconv.Atoi(info(client, field))
	must(t, err)
	return n
}

func (s site) kill() {
	if alive, _ := s.occupied(); alive {
		must(s.t, unix.Kill(number(s.t, s.client(), "process_id"), unix.SIGKILL))
		s.awaitExit()
	}
}

func (s site) awaitExit() {
	redistest.Eventually(s.t, "the server to end", func() bool {
		alive, err := s.occupied()
		return !alive && err == nil
	})
}

func TestFirstCallsShareOneServer(t *testing.T) {
	s := newSite(t)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if err := s.client().Incr(t.Context(), "n").Err(); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	client := s.client()
	equal(t, "count", client.Get(t.Context(), "n").Val(), "20")
	equal(t, "mode", info(client, "redis_mode"), "local")
	equal(t, "intact", info(client, "rlock_intact"), "1")
}

func TestKeysOutliveAnIdleServer(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	const odd = "\x00\xff\r\n"
	expiry := time.Now().Add(time.Hour).UnixMilli()
	client := s.client()
	_, err := client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Do(ctx, "SET", odd, odd, "PXAT", expiry)
		p.Set(ctx, "brief", "v", time.Second)
		p.HSet(ctx, "hash", odd, odd, "empty", "")
		p.RPush(ctx, "list", "b", odd, "a")
		p.ZAdd(ctx, "zset", redis.Z{Score: 1798888331123457, Member: odd})
		return nil
	})
	must(t, err)
	first := info(client, "run_id")
	client.Close()
	s.awaitExit()

	client = s.client()
	equal(t, "new server", info(client, "run_id") != first, true)
	equal(t, "intact", info(client, "rlock_intact"), "1")
	equal(t, "string", client.Get(ctx, odd).Val(), odd)
	equal(t, "expiry", client.Do(ctx, "PEXPIRETIME", odd).Val(), any(expiry))
	equal(t, "expired", client.Exists(ctx, "brief").Val(), 0)
	equal(t, "hash", client.HGetAll(ctx, "hash").Val(), map[string]string{odd: odd, "empty": ""})
	equal(t, "list", client.LRange(ctx, "list", 0, -1).Val(), []string{"b", odd, "a"})
	equal(t, "score", client.ZScore(ctx, "zset", odd).Val(), 1798888331123457)
}

// wantAdmittedLoss checks that the next server does not vouch for its keys.
func (s site) wantAdmittedLoss() *redis.Client {
	client := s.client()
	equal(s.t, "intact", info(client, "rlock_intact"), "0")
	return client
}

const stateKey = "job:rlock{job}:state"

func TestStateKeepsTheServerThroughATmpCleaner(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	client := s.client()
	must(t, client.HSet(ctx, stateKey, "turn", "taken").Err())
	must(t, client.RPush(ctx, "job:rlock{job}:history", "line").Err())
	runID := info(client, "run_id")
	client.Close()
	time.Sleep(idleLimit + time.Second) // nothing marks the moment at which it decides to stay

	must(t, os.RemoveAll(string(s.home)))
	redistest.Eventually(t, "the keys to be saved again, or the server to end", func() bool {
		data, _ := os.ReadFile(s.path(keysFile))
		alive, _ := s.occupied()
		return !alive || strings.Contains(string(data), "taken")
	})
	client = s.client()
	equal(t, "server", info(client, "run_id"), runID)
	equal(t, "turn", client.HGet(ctx, stateKey, "turn").Val(), "taken")

	must(t, client.PExpire(ctx, stateKey, time.Second).Err())
	client.Close()
	s.awaitExit() // history alone does not keep it
}

func TestServerEndsWithItsDirectorysParent(t *testing.T) {
	s := newSite(t)
	must(t, s.client().HSet(t.Context(), stateKey, "turn", "taken").Err())
	parent, err := os.Open(s.parent())
	must(t, err)
	defer parent.Close()
	must(t, os.RemoveAll(s.parent()))
	redistest.Eventually(t, "the server to end", func() bool {
		alive, err := s.claimedByOther(parent)
		return !alive && err == nil
	})
}

func TestCrash(t *testing.T) {
	s := newSite(t)
	client := s.client()
	must(t, client.Set(t.Context(), "k", "precious", 0).Err())
	client.Close()
	redistest.Eventually(t, "a save", func() bool {
		data, _ := os.ReadFile(s.path(keysFile))
		return strings.Contains(string(data), "precious")
	})
	s.kill()
	equal(t, "value", s.wantAdmittedLoss().Get(t.Context(), "k").Val(), "precious")
}

func TestUnreadableSnapshots(t *testing.T) {
	s := newSite(t)
	must(t, os.Mkdir(string(s.home), 0o700))
	const header = "*2\r\n$11\r\nrlock-local\r\n$1\r\n"
	must(t, os.WriteFile(s.path(keysFile), []byte(header+"2\r\n"), 0o600))
	_, err := Dial(t.Context(), string(s.home))
	equal(t, "refusal: "+fmt.Sprint(err), strings.Contains(fmt.Sprint(err), `format "2"`), true)

	cutShort := header + "1\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n"
	must(t, os.WriteFile(s.path(keysFile), []byte(cutShort), 0o600))
	equal(t, "keys that lost their expiry", s.wantAdmittedLoss().Exists(t.Context(), "k").Val(), 0)
}

func TestTmpCleanerCausesNoSecondServer(t *testing.T) {
	s := newSite(t)
	holder := s.client()
	runID, pid := info(holder, "run_id"), number(t, holder, "process_id")
	for _, victim := range []string{s.path(socketFile), string(s.home)} {
		must(t, unix.Kill(pid, unix.SIGSTOP)) // so that it cannot repair things first
		must(t, os.RemoveAll(victim))
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		_, err := Dial(ctx, string(s.home))
		cancel()
		must(t, unix.Kill(pid, unix.SIGCONT))
		equal(t, "answered while the server is frozen", err == nil, false)
		equal(t, "server", info(s.client(), "run_id"), runID)
	}
	s.kill()
	s.wantAdmittedLoss()
}

func TestCallerWhoMeetsALeavingServerStartsTheNext(t *testing.T) {
	s := newSite(t)
	must(t, os.Mkdir(string(s.home), 0o700))
	leaving, err := net.Listen("unix", s.path(socketFile))
	must(t, err)
	go func() {
		if conn, err := leaving.Accept(); err == nil {
			leaving.Close()
			conn.Close()
		}
	}()
	equal(t, "mode", info(s.client(), "redis_mode"), "local")
}

func TestServerKeepsNothingOfItsCaller(t *testing.T) {
	s := newSite(t)
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	caller := exec.Command(os.Args[0])
	caller.Env = []string{"LOCAL_TEST_DIAL=" + string(s.home), "RLOCK_PASSWORD=secret"}
	caller.Stdout, caller.Stderr, caller.ExtraFiles = w, w, []*os.File{w, nil, w}
	must(t, caller.Start())
	w.Close()
	must(t, caller.Wait())
	pid := number(t, s.client(), "process_id") // this connection keeps the server alive

	must(t, r.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(r)
	must(t, err)
	session, err := unix.Getsid(pid)
	must(t, err)
	equal(t, "session", session, pid)
	if environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); err == nil {
		equal(t, "environment", string(environment), "")
	}
}

func TestUnsafeDirectories(t *testing.T) {
	s := newSite(t)
	at := func(name string) string { return filepath.Join(s.parent(), name) }
	must(t, os.Mkdir(at("open"), 0o700))
	must(t, os.Chmod(at("open"), 0o755))
	must(t, os.Symlink(s.parent(), at("link")))
	must(t, os.WriteFile(at("file"), nil, 0o700))
	cases := map[string]string{
		at("open"): "mode 0755", at("link") + "/": "symbolic link", at("file"): "not a directory",
		at(strings.Repeat("x", 100)): "too long",
	}
	must(t, os.Mkdir(at("theirs"), 0o700))
	if os.Chown(at("theirs"), os.Geteuid()+1, -1) == nil { // only root can
		cases[at("theirs")] = "another user"
	}
	for dir, want := range cases {
		if _, err := Dial(t.Context(), dir); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", dir, err, want)
		}
	}
}

func TestDefaultDirectoryIgnoresTheEnvironment(t *testing.T) {
	t.Setenv("TMPDIR", "/elsewhere")
	h, err := newHome("")
	must(t, err)
	equal(t, "directory", string(h), "/tmp/rlock-"+strconv.Itoa(os.Geteuid()))
}

func TestBehavesLikeRedis(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	client := s.client()
	const slowScript = `redis.call('SET', 'k', 'v', 'PX', 1); for i = 1, 200000 do end; return redis.call('GET', 'k')`
	equal(t, "key within its script", client.Eval(ctx, slowScript, nil).Val(), any("v"))
	redistest.Eventually(t, "the key to expire", func() bool { return client.Exists(ctx, "k").Val() == 0 })

	sub := client.Subscribe(ctx, "channel")
	_, err := sub.Receive(ctx)
	must(t, err)
	must(t, client.Eval(ctx, `return redis.call('PUBLISH', 'channel', 'wake')`, nil).Err())
	message, err := sub.ReceiveMessage(ctx)
	must(t, err)
	equal(t, "message", message.Payload, "wake")
	sub.Close()
	redistest.Eventually(t, "the subscriber to go", func() bool { return client.PubSubNumSub(ctx, "channel").Val()["channel"] == 0 })
}

func TestClientThatStopsReadingBlocksNobody(t *testing.T) {
	s := newSite(t)
	client := s.client()
	must(t, client.Set(t.Context(), "k", strings.Repeat("x", 4<<20), 0).Err())
	frozen, err := Dial(t.Context(), string(s.home))
	must(t, err)
	defer frozen.Close()
	_, err = io.WriteString(frozen, "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n")
	must(t, err)
	_, err = frozen.Read(make([]byte, 1))
	must(t, err)
	must(t, client.Ping(t.Context()).Err())
}
