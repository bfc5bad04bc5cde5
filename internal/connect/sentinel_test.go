package connect

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// patient makes a test hang, not pass late, if it waits for a silent sentinel.
var patient = Settings{Timeout: time.Hour}

func groupURL(sentinels ...string) string {
	return "redis+sentinel://" + strings.Join(sentinels, ",") + "/" + redistest.MasterName
}

func awaitWitness(t *testing.T, s Server, runID string) {
	t.Helper()
	redistest.Eventually(t, "the sentinels' word", func() bool { return s.Witness(t.Context(), runID, false) })
}

func runIDVia(t *testing.T, s Server) string {
	return s.Client.InfoMap(t.Context(), "server").Item("Server", "run_id")
}

func TestSentinelCredentialsAndSilence(t *testing.T) {
	t.Parallel()
	g := redistest.StartSentinel(t, redistest.SentinelConfig{Password: "one", SentinelPassword: "two"})
	for _, c := range [][3]string{
		{"one", "SECRET", "WRONGPASS"},
		{"two", "SECRET", "WRONGPASS"},
		{"/main", "/other", `no primary named "other"`},
	} {
		wantError(t, write(t.Context(), open(t, strings.Replace(g.URL(), c[0], c[1], 1), Settings{}), "k"), c[2])
	}
	g.Sentinels[0].Pause()
	s := open(t, g.URL(), patient)
	must(t, write(t.Context(), s, "k"))
	awaitWitness(t, s, g.Nodes[0].Info("run_id"))
}

func TestWitnessNeedsAMajorityOfAllSentinels(t *testing.T) {
	t.Parallel()
	g := redistest.StartSentinel(t, redistest.SentinelConfig{})
	first := g.Sentinels[0].Addr
	alone := open(t, groupURL(first), Settings{})
	twice := open(t, groupURL(first, redistest.NewProxy(t, first).Addr), Settings{})

	g.Nodes[0].Restart() // so that the sentinels' run_id is out of date
	runID := g.Nodes[0].Info("run_id")
	awaitWitness(t, alone, runID)
	if alone.Witness(t.Context(), "another", false) || alone.Witness(t.Context(), "", false) {
		t.Error("vouched for another server")
	}
	g.Sentinels[1].Kill()
	awaitWitness(t, twice, runID)
	g.Sentinels[2].Kill()
	if alone.Witness(t.Context(), runID, false) || twice.Witness(t.Context(), runID, false) {
		t.Error("one sentinel of three passed for a majority")
	}
}

func TestIsolatedPrimary(t *testing.T) {
	t.Parallel()
	g := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	old, s := g.Primary(), open(t, g.URL(), Settings{})
	oldID := runIDVia(t, s)
	sub := s.Client.Subscribe(t.Context(), "channel")
	_, err := sub.Receive(t.Context())
	must(t, err)

	g.Isolate(old)
	newID := g.Nodes[1].Info("run_id")
	redistest.Eventually(t, "the client to move", func() bool {
		if s.Witness(t.Context(), oldID, false) {
			t.Fatal("vouched for a primary that can be replaced")
		}
		return runIDVia(t, s) == newID
	})
	if _, err := sub.Receive(t.Context()); err == nil {
		t.Error("the subscription to the old primary lives on")
	}
	awaitWitness(t, s, newID)
}

func TestFailoverWithAStaleSentinel(t *testing.T) {
	t.Parallel()
	g := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	old := g.Primary()
	// One of a group of its own, which can never fail over, and is always first to answer.
	stale := redistest.StartSentinel(t, redistest.SentinelConfig{})
	slow := redistest.NewProxy(t, g.Sentinels[0].Addr)
	slow.SetLatency(50 * time.Millisecond)
	old.Kill()
	promoted := g.WaitFailover(old)

	s := open(t, groupURL(stale.Sentinels[0].Addr, slow.Addr), Settings{})
	redistest.Eventually(t, "the newer answer to win", func() bool { return runIDVia(t, s) == promoted.Info("run_id") })
	g.Proxy(promoted).Cut()
	redistest.Eventually(t, "a new connection", func() bool {
		id := runIDVia(t, s)
		if id == stale.Nodes[0].Info("run_id") {
			t.Fatal("went back to the stale answer")
		}
		return id != ""
	})
}

func TestReadOnlyDropsEveryConnection(t *testing.T) {
	t.Parallel()
	g := redistest.StartSentinel(t, redistest.SentinelConfig{})
	s := open(t, g.URL(), Settings{})
	sub := s.Client.Subscribe(t.Context(), "channel")
	_, err := sub.Receive(t.Context())
	must(t, err)

	_, port, _ := strings.Cut(redistest.Start(t).Addr, ":")
	g.Nodes[0].Do("REPLICAOF", "127.0.0.1", port)
	wantError(t, write(t.Context(), s, "k"), "READONLY")
	if _, err := sub.Receive(t.Context()); err == nil {
		t.Error("the subscription to the demoted primary lives on")
	}
}

func TestSilentPrimaryIsLeft(t *testing.T) {
	t.Parallel()
	g := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	old, s := g.Primary(), open(t, g.URL(), Settings{})
	must(t, write(t.Context(), s, "before"))
	old.Pause()
	promoted := g.WaitFailover(old)
	redistest.Eventually(t, "a write", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		return write(ctx, s, "after") == nil
	})
	if promoted.Do("GET", "after").Val() != "v" {
		t.Error("the write missed the new primary")
	}
}

func TestPromotable(t *testing.T) {
	for _, c := range []struct {
		member
		want bool
	}{
		{member{"flags": "slave", "runid": "r"}, true},
		{member{"flags": "s_down,slave", "runid": "r"}, false},
		{member{"flags": "slave,disconnected", "runid": "r"}, false},
		{member{"flags": "slave", "runid": "r", "slave-priority": "0"}, false},
		{member{"flags": "slave,disconnected", "last-ok-ping-reply": "20"}, true},
		{member{"flags": "slave", "last-ok-ping-reply": "1500"}, false},
	} {
		if got := c.promotable(); got != c.want {
			t.Errorf("%v: got %v", c.member, got)
		}
	}
}
