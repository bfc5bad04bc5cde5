package doctor

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func open(t *testing.T, url string) []connect.Server {
	t.Helper()
	servers, err := connect.Open(connect.Settings{URLs: []string{url}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { servers[0].Close() })
	return servers
}

// finds examines a server, and checks that each pattern matches a line of "level check detail".
func finds(t *testing.T, url string, patterns ...string) {
	t.Helper()
	d := Doctor{Config: lock.Config{Timeout: 10 * time.Second}, Remedies: func(error) []string { return []string{"a remedy"} }}
	var text strings.Builder
	for _, r := range d.Examine(t.Context(), open(t, url)) {
		if r.Err != nil {
			t.Fatal(r.Err)
		}
		for _, f := range r.Findings {
			fmt.Fprintln(&text, f.Level, f.Check, f.Detail)
		}
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(text.String()) {
			t.Errorf("no %q in\n%s", pattern, text.String())
		}
	}
}

func TestLocksOnEachPrimaryAndLeavesOnlyMarkers(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	finds(t, cluster.URL(), "(?s)ok lock.*ok lock.*ok lock")
	for _, node := range cluster.Nodes {
		if keys, _ := node.Do("keys", "*").StringSlice(); len(keys) != 1 || !strings.HasSuffix(keys[0], ":epoch") {
			t.Errorf("%s has the keys %q", node.Addr, keys)
		}
	}
}

func TestClusterNodeBehindAPortMapping(t *testing.T) {
	t.Parallel()
	gone := redistest.Start(t)
	gone.Kill()
	_, port, _ := net.SplitHostPort(gone.Addr)
	node := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-announce-port", port)
	slots := []any{"cluster", "addslots"}
	for slot := range 16384 {
		slots = append(slots, slot)
	}
	node.Do(slots...)
	redistest.Eventually(t, "the Cluster is up", func() bool { return strings.Contains(node.Do("cluster", "info").String(), "cluster_state:ok") })
	finds(t, node.URL(), "ok role a primary of a Cluster", "ok lock")
}

func TestTrialFindsWhatNoOtherCheckDoes(t *testing.T) {
	t.Parallel()
	finds(t, redistest.Start(t, "--maxmemory", "1").URL(), "fail lock could not take one: .*OOM")
}

func TestCountsWhatDeadHoldersLeave(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	client, err := lock.New(server.Client(), lock.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for name, ttl := range map[string]time.Duration{"dead": time.Second, "alive": time.Hour} {
		if _, err := client.Acquire(t.Context(), name, lock.Options{Detached: true, TTL: ttl}); err != nil {
			t.Fatal(err)
		}
	}
	redistest.Eventually(t, "the lock runs out", func() bool { return server.Do("exists", "dead").Val() == int64(0) })
	finds(t, server.URL(), "ok eviction", "ok lock", `warn leftovers .* 1 state key .*"dead"`)
	if _, err := client.Forget(t.Context(), "dead"); err != nil {
		t.Fatal(err)
	}
	finds(t, server.URL(), "ok leftovers")
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	primary, gone := redistest.Start(t, "--repl-diskless-sync-delay", "0"), redistest.Start(t)
	gone.Kill()
	host, port, _ := net.SplitHostPort(primary.Addr)
	_, closedPort, _ := net.SplitHostPort(gone.Addr)
	redistest.Start(t, "--replicaof", host, port)
	redistest.Start(t, "--replicaof", host, port, "--replica-announce-port", closedPort)
	primary.WaitReplicas(2)
	finds(t, primary.URL(), "ok replicas 2 online, and all", `warn replicas cannot ask `+gone.Addr+` \([^,]*\) from here`, "ok lock")
	primary.Do("acl", "setuser", "default", "-wait")
	finds(t, primary.URL(), `fail rights without \+wait`, "fail lock")
}

func TestMachine(t *testing.T) {
	lacking := errors.New("lacking")
	for m, unsafe := range map[job.Machine]bool{{}: false, {Portable: true}: false, {Processes: lacking}: true, {Subreaper: lacking}: true} {
		if Machine(m).Unsafe() != unsafe {
			t.Errorf("%+v: unsafe is not %v", m, unsafe)
		}
	}
}

func TestActiveActiveFails(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	proxy.Rewrite(func(command redistest.Command) redistest.Command {
		if command.Is("info") {
			return redistest.Command{"echo", "role:master\r\ncrdt_config_version:1\r\n"}
		}
		return command
	})
	finds(t, proxy.URL(), "fail role .*active-active")
}
