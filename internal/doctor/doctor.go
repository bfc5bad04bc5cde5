// Package doctor finds out whether a Redis is fit to hold locks, and says what to do where it is not.
package doctor

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// Level says how much a finding matters.
type Level string

// The levels of a finding.
const (
	OK   Level = "ok"
	Warn Level = "warn" // locks work, at a stated cost
	Fail Level = "fail" // locks are unsafe, or cannot be taken
)

// Finding is the result of one check.
type Finding struct {
	Check  string   `json:"check"`
	Level  Level    `json:"level"`
	Detail string   `json:"detail"`
	Advice []string `json:"advice,omitempty"`
}

// Report is what was found on one server, or on one primary of a Cluster.
type Report struct {
	Server   string
	Findings []Finding
	Err      error // matches lock.ErrUnavailable; the server could not be examined

	runID string
}

// Unsafe reports whether a check failed.
func (r Report) Unsafe() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == Fail })
}

// Examine checks all servers at once, for locks with the given config. It leaves no key behind.
func Examine(ctx context.Context, servers []connect.Server, config lock.Config) []Report {
	reports := slices.Concat(inParallel(servers, func(server connect.Server) []Report {
		return examineServer(ctx, server, config)
	})...)
	for i, r := range reports {
		if twin := slices.IndexFunc(reports[:i], func(other Report) bool { return other.runID == r.runID }); twin >= 0 && r.runID != "" {
			reports[i].Findings = append(reports[i].Findings, Finding{
				"identity", Fail, "this is the same server as " + reports[twin].Server, []string{"name each server of a quorum once"},
			})
		}
	}
	return reports
}

func inParallel[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = do(item) })
	}
	group.Wait()
	return results
}

func examineServer(ctx context.Context, server connect.Server, config lock.Config) []Report {
	seed := &exam{rdb: server.Client, config: config, witness: server.Witness}
	primaries, err := seed.clusterPrimaries(ctx)
	if err != nil {
		return []Report{{Server: server.Name, Err: unavailable{err}}}
	}
	if len(primaries) == 0 {
		return []Report{seed.report(ctx, server.Name)}
	}
	return inParallel(primaries, func(addr string) Report {
		options := *server.Client.Options()
		options.Addr, options.MaxRetries, options.PushNotificationProcessor = addr, -1, nil
		node := &exam{rdb: redis.NewClient(&options), config: config, inCluster: true}
		defer node.rdb.Close()
		r := node.report(ctx, addr)
		if r.Err != nil { // the Cluster answers, but cannot hold this shard's locks
			r.Findings, r.Err = []Finding{{"connection", Fail, "this shard does not answer, or does not let us in", []string{"check that it is up, and has the same users as the others"}}}, nil
		}
		return r
	})
}

// exam is the examination of one Redis process.
type exam struct {
	rdb       *redis.Client
	config    lock.Config
	witness   func(ctx context.Context, runID string, replicated bool) bool
	inCluster bool

	info     map[string]string // empty if INFO is denied
	findings []Finding
}

func (e *exam) find(check string, level Level, detail string, advice ...string) {
	e.findings = append(e.findings, Finding{check, level, detail, advice})
}

// clusterPrimaries returns nothing for a server that is not part of a Cluster.
func (e *exam) clusterPrimaries(ctx context.Context) (addrs []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, e.config.Timeout)
	defer cancel()
	slots, err := e.rdb.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if !answered(err) {
		return nil, err
	}
	for _, slot := range slots {
		// A lone node, or one behind a socket, has no better address than the one we have.
		if len(slots) > 1 && len(slot.Nodes) > 0 && e.rdb.Options().Network != "unix" {
			addrs = append(addrs, slot.Nodes[0].Addr)
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs), nil
}

func (e *exam) report(ctx context.Context, name string) Report {
	for _, step := range []func(context.Context) error{e.checkConnection, e.checkServer, e.checkClock, e.checkRights} {
		ctx, cancel := context.WithTimeout(ctx, e.config.Timeout)
		err := step(ctx)
		cancel()
		if err != nil {
			return Report{Server: name, Err: unavailable{err}}
		}
	}
	return Report{Server: name, Findings: e.findings, runID: e.info["run_id"]}
}

// answered reports whether the server let us in and replied, if only to refuse the command.
func answered(err error) bool {
	_, refusal := errors.AsType[redis.Error](err)
	// These come from opening the connection, whatever the command was.
	keptOut := redis.IsAuthError(err) || redis.IsLoadingError(err) || hasAny(err, "ERR AUTH", "'auth'", "`auth`", "DB index", "ERR SELECT", "'select'")
	return err == nil || refusal && !keptOut
}

type unavailable struct{ cause error }

func (u unavailable) Error() string {
	if errors.Is(u.cause, context.DeadlineExceeded) || errors.Is(u.cause, os.ErrDeadlineExceeded) {
		return "no answer in time"
	}
	return u.cause.Error()
}

func (u unavailable) Unwrap() []error { return []error{u.cause, lock.ErrUnavailable} }

func hasAny(err error, words ...string) bool {
	return err != nil && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
}
