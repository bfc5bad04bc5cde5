package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/google/uuid"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rlock-dev/rlock/internal/doctor"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/local"
	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestMain(m *testing.M) {
	if job.IsGuardian() || job.IsKeeper() || local.IsServer() {
		main()
	}
	if err := flag.Set("test.parallel", "6"); err != nil { // the scripts mostly wait
		panic(err)
	}
	testscript.Main(m, map[string]func(){"rlock": main})
}

// TestCrowds runs alone, since its processes would starve the short leases of other scripts.
func TestCrowds(t *testing.T) { runScripts(t, "testdata/crowd", sharedServer) }

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/script", sharedServer)
}

// sharedServer can serve all scripts, since each has a prefix of its own.
func sharedServer(t redistest.T) (*redistest.Server, []string) {
	server := redistest.Shared(t)
	return server, []string{"RLOCK_REDIS=" + server.URL()}
}

// TestTopologies runs the same scripts on every kind of server.
func TestTopologies(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(redistest.T) []string{
		"local": func(redistest.T) []string { return []string{"RLOCK_LOCAL=true"} },
		"standalone": func(t redistest.T) []string {
			return []string{"RLOCK_REDIS=" + redistest.Start(t, "--requirepass", "s3cret").URL() + "/3"}
		},
		"socket": func(t redistest.T) []string { return []string{"RLOCK_REDIS=" + redistest.StartUnix(t).URL()} },
		"tls": func(t redistest.T) []string {
			s := redistest.StartTLS(t)
			return []string{"RLOCK_REDIS=" + s.URL(), "RLOCK_TLS_CA=" + s.TLS.CA, "RLOCK_TLS_CERT=" + s.TLS.Cert, "RLOCK_TLS_KEY=" + s.TLS.Key}
		},
		"sentinel": func(t redistest.T) []string {
			group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1, Password: "s3cret", SentinelPassword: "s3cret2"})
			return []string{"RLOCK_REDIS=" + group.URL()}
		},
		"cluster": func(t redistest.T) []string { // and as a user with the least rights
			cluster := redistest.StartCluster(t, 0)
			scope := doctor.Scope{Cluster: true}
			for _, node := range cluster.Nodes {
				addUser(node, scope.LockerACL())
				addUser(node, strings.Replace(scope.InspectorACL(), "inspector", "locker", 1)+" &rlock:*")
			}
			return []string{"RLOCK_REDIS=redis://locker:s3cret@" + cluster.Nodes[0].Addr, "SERVERS=3"}
		},
		"quorum": func(t redistest.T) []string {
			urls := []string{redistest.Start(t).URL(), redistest.Start(t).URL(), redistest.Start(t).URL()}
			return []string{"RLOCK_REDIS=" + strings.Join(urls, " "), "RLOCK_QUORUM=true", "SERVERS=3"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := append([]string{"SERVERS=1"}, start(t)...)
			runScripts(t, "testdata/topology", func(redistest.T) (*redistest.Server, []string) { return nil, env })
		})
	}
}

// addUser runs an ACL line as doctor prints it.
func addUser(server *redistest.Server, line string) {
	server.Do(anys(strings.Fields(strings.Replace(line, "PASSWORD", "s3cret", 1)))...)
}

func anys(words []string) (args []any) {
	for _, word := range words {
		args = append(args, word)
	}
	return args
}

// world is what a script's commands act on.
type world struct {
	t      redistest.T
	server *redistest.Server
	proxy  *redistest.Proxy
}

func worldOf(ts *testscript.TestScript) *world { return ts.Value(world{}).(*world) }

func runScripts(t *testing.T, dir string, start func(redistest.T) (*redistest.Server, []string)) {
	bin, err := filepath.Abs("testdata/bin")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			w := &world{t: env.T().(redistest.T)}
			server, variables := start(w.t)
			w.server, env.Values[world{}] = server, w
			var short redistest.Standalone // the work directory can be too long for a socket's path
			env.Defer(short.Close)
			prefix := uuid.NewString()[:8] + ":"
			if server != nil {
				server.Settle(prefix)
			}
			env.Vars = append(env.Vars,
				"PATH="+bin+":"+env.Getenv("PATH"),
				"GORACE=atexit_sleep_ms=0",
				"RLOCK_CONFIG="+os.DevNull,
				"RLOCK_CONNECT_TIMEOUT=10s", // for a machine that is busy
				"RLOCK_LOCAL_DIR="+filepath.Join(short.TempDir(), "local"),
				"RLOCK_PREFIX="+prefix,
			)
			env.Vars = append(env.Vars, variables...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": command(exits), "await": command(await), "capture": command(capture), "recipe": command(recipe),
			"terminal": command(terminal),
			"server":   command(server), "redis": command(redisCommand), "acl": command(acl), "proxy": command(proxy),
		},
	})
}

func command(run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		run(ts, args)
	}
}

// exits CODE COMMAND... runs a command that must exit with that code.
func exits(ts *testscript.TestScript, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// terminal INPUT COMMAND... runs a command on a terminal, types a line, and prints what was shown.
func terminal(ts *testscript.TestScript, args []string) {
	cmd := exec.Command(args[1], args[2:]...)
	for _, name := range []string{"PATH", "GORACE", "NO_COLOR", "RLOCK_CONFIG", "RLOCK_REDIS", "RLOCK_PREFIX"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	screen, err := pty.Start(cmd)
	ts.Check(err)
	defer screen.Close()
	fmt.Fprintln(screen, args[0])
	_, _ = io.Copy(ts.Stdout(), screen) // ends with an error on Linux
	fmt.Fprintln(ts.Stdout(), cmd.Wait())
}

const patience = time.Minute

// await PATTERN COMMAND... repeats a command until its output matches.
func await(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		_ = ts.Exec(args[1], args[2:]...) // it may well fail until then
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched")
}

// capture VARIABLE PATTERN keeps what the pattern's group matches in the last stdout.
func capture(ts *testscript.TestScript, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match in stdout")
	}
	ts.Setenv(args[0], match[1])
}

// recipe PAGE HEADING FILE saves the first block of code under a heading of the docs.
func recipe(ts *testscript.TestScript, args []string) {
	page, err := os.ReadFile(filepath.Join("docs", args[0]))
	ts.Check(err)
	block := regexp.MustCompile("(?s)\n## " + regexp.QuoteMeta(args[1]) + "\n.*?```\\w+\n(.*?)```").FindSubmatch(page)
	if block == nil {
		ts.Fatalf("no such recipe")
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[2]), block[1], 0o700))
}

// server start [ARG...] | server kill acts on a Redis of the script's own, at $ADDR.
func server(ts *testscript.TestScript, args []string) {
	w := worldOf(ts)
	if args[0] == "kill" {
		w.server.Kill()
		return
	}
	w.server = redistest.Start(w.t, args[1:]...)
	ts.Setenv("ADDR", w.server.Addr)
	ts.Setenv("RLOCK_REDIS", w.server.Addr)
}

// redis COMMAND... prints the server's reply. A word may be quoted as in Go.
func redisCommand(ts *testscript.TestScript, args []string) {
	for i, word := range args {
		unquoted, _ := strconv.Unquote(word)
		args[i] = cmp.Or(unquoted, word)
	}
	reply, err := worldOf(ts).server.Client().Do(context.Background(), anys(args)...).Result()
	if err != nil {
		reply = err
	}
	fmt.Fprintln(ts.Stdout(), reply)
}

// acl makes the users locker and inspector that doctor recommends.
func acl(ts *testscript.TestScript, _ []string) {
	scope := doctor.Scope{Prefix: ts.Getenv("RLOCK_PREFIX")}
	addUser(worldOf(ts).server, scope.LockerACL())
	addUser(worldOf(ts).server, scope.InspectorACL())
}

// proxy start | silence | heal | stats acts on a network in front of the server, at $PROXY.
func proxy(ts *testscript.TestScript, args []string) {
	switch w := worldOf(ts); args[0] {
	case "start":
		w.proxy = redistest.NewProxy(w.t, w.server.Addr)
		ts.Setenv("PROXY", w.proxy.Addr)
	case "silence":
		w.proxy.Silence(redistest.BothWays)
	case "heal":
		w.proxy.Heal()
	case "stats":
		fmt.Fprintf(ts.Stdout(), "%+v\n", w.proxy.Stats())
		w.proxy.ResetStats()
	default:
		ts.Fatalf("unknown action")
	}
}
