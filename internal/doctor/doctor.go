// Package doctor finds out whether a Redis and this machine are fit to hold locks, and says what to do where they are not.
package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
	"github.com/rlock-dev/rlock/internal/transport"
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

// Report is what was found on one server, on one primary of a Cluster, or on this machine.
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

func (r *Report) find(check string, level Level, detail string, advice ...string) {
	r.Findings = append(r.Findings, Finding{check, level, detail, advice})
}

// A Doctor examines servers for locks with one config.
type Doctor struct {
	Config lock.Config
	// Remedies gives the hints that run would give for an error.
	Remedies func(error) []string
}

// Examine checks all servers at once. It leaves no key behind but the epoch marker.
func (d Doctor) Examine(ctx context.Context, servers []connect.Server) []Report {
	reports := slices.Concat(inParallel(servers, func(server connect.Server) []Report {
		reports, err := d.examine(ctx, server)
		if err != nil {
			return []Report{{Server: server.Name, Err: unavailable(err)}}
		}
		return reports
	})...)
	for i, r := range reports {
		if twin := slices.IndexFunc(reports[:i], func(other Report) bool { return other.runID == r.runID }); twin >= 0 && r.runID != "" {
			reports[i].find("identity", Fail, "this is the same server as "+reports[twin].Server, "name each server of a quorum once")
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

// examine finds a server's primaries as a lock client does, and reports on each.
func (d Doctor) examine(ctx context.Context, server connect.Server) ([]Report, error) {
	d.Config.Witness = server.Witness
	deployment, err := store.NewSingle(server.Client, transport.Config{Prefix: d.Config.Prefix, Timeout: d.Config.Timeout, OnTrouble: func(error) {}})
	if err != nil {
		return nil, err
	}
	defer deployment.Close()
	keys, err := transport.Read(ctx, deployment.Deployment, func(ctx context.Context, _ redis.Cmdable) ([]string, error) {
		return deployment.KeyOnEachPrimary(ctx, d.trialKeys())
	})
	if err != nil {
		return nil, err
	}
	var checkers []*checker
	for _, key := range keys {
		c := &checker{Doctor: d, seed: server.Client, deployment: deployment, key: key, Report: Report{Server: server.Name}}
		if c.rdb, err = deployment.PrimaryOf(ctx, key); err != nil {
			return nil, err
		}
		if c.inCluster = c.rdb != c.seed; c.inCluster {
			c.Server = c.rdb.Options().Addr
		}
		checkers = append(checkers, c)
	}
	reports := inParallel(checkers, func(c *checker) Report { return c.report(ctx) })
	slices.SortFunc(reports, func(a, b Report) int { return strings.Compare(a.Server, b.Server) })
	if slices.ContainsFunc(checkers, (*checker).keepsStateForEver) {
		checkers[0].countLeftovers(ctx, &reports[len(reports)-1])
	}
	return reports, nil
}

// A checker examines one Redis process.
type checker struct {
	Doctor
	Report
	rdb        *redis.Client // that process
	seed       *redis.Client // the user's address
	deployment *store.Single
	key        string // unused, and served by that process
	inCluster  bool

	info       protocol.ServerInfo // zero if INFO is denied
	cannotLock bool                // a check has found why, so there is no need to try
}

func (c *checker) report(ctx context.Context) Report {
	for _, step := range []func(context.Context) error{c.checkConnection, c.checkServer, c.checkClock, c.checkRights} {
		ctx, cancel := context.WithTimeout(ctx, c.Config.Timeout)
		err := step(ctx)
		cancel()
		if err == nil {
			continue
		}
		if err = unavailable(err); c.rdb == c.seed {
			return Report{Server: c.Server, Err: err}
		}
		// A lock may still get there through the user's address, which the trial shows.
		c.find("connection", Warn, "the Cluster announces this address, but list and status cannot use it: "+fault.WithoutEcho(err),
			"check that the shard is up, has the same users as the others, and announces an address that can be reached from here")
		break
	}
	if !c.cannotLock {
		c.tryLock(ctx)
	}
	c.runID = c.info.RunID
	return c.Report
}

// answered reports whether the server let us in and replied, if only to refuse the command.
func answered(err error) bool {
	cause := fault.CauseOf(err)
	// These come from opening the connection, whatever the command was.
	keptOut := cause == fault.Login || cause == fault.Database || cause == fault.Loading || cause == fault.TooManyClients
	return err == nil || cause.IsReply() && !keptOut
}

func unavailable(err error) error {
	switch {
	case errors.Is(err, lock.ErrUnavailable):
		return err
	case fault.CauseOf(err) == fault.Timeout:
		return fault.ErrNoAnswer
	}
	return fault.Also(err, lock.ErrUnavailable)
}
