package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// A scene sets things up at one size, and returns what to time there.
type scene func(l *lab, size int) (timed func() time.Duration)

func wideTable() table {
	t := table{
		title: "Other commands and servers", columns: []string{"usual", "ten times"}, ratio: "Growth",
		note: "Whole commands, from start to exit, on loopback.",
	}
	add := func(id, work string, usual int, setUp func(*lab) scene) {
		t.benchmarks = append(t.benchmarks, benchmark{
			id: "wide/" + id, work: fmt.Sprintf(work, number(float64(usual))+" or "+number(float64(10*usual))),
			figures: []figure{{unit: "ms"}},
			entrants: func(l *lab) (entrants []entrant) {
				scene := setUp(l)
				for i, size := range []int{usual, 10 * usual} {
					entrants = append(entrants, entrant{column: t.columns[i], trial: func(length time.Duration) []float64 {
						return []float64{repeat(length/10, scene(l, size))}
					}})
				}
				return entrants
			},
		})
	}
	simply := func(s scene) func(*lab) scene { return func(*lab) scene { return s } }

	add("acquire", "`acquire` beside %s held locks", 100, simply(detached(0)))
	add("release", "`release` beside %s held locks", 100, simply(detached(1)))
	add("inspect", "`inspect` with %s waiters", 10, simply(inspecting))
	add("history", "`history` of %s runs", 10, simply(history))
	add("list-keys", "`list` of 20 locks among %s keys", 100_000, simply(func(l *lab, n int) func() time.Duration { return listing(l, 20, n) }))
	add("list-locks", "`list` of %s locks", 1_000, simply(func(l *lab, n int) func() time.Duration { return listing(l, n, 0) }))
	add("pool", "`run --limit` in the last of %s slots", 10, simply(pooled))
	add("shared", "`run --shared` beside %s holders", 10, simply(shared))
	add("status", "`status` of %s jobs", 1_000, simply(manyJobs("status")))
	add("timeline", "`history` of %s jobs", 1_000, simply(manyJobs("history")))
	add("forget", "`forget` after %s runs", 10, simply(forgetting))
	add("schedule", "`run --schedule --tz` with %s ticks a day", 10, simply(scheduled))
	add("once", "`run --once` beside %s keys", 10, simply(keyed))
	add("several", "`run` under %s locks", 2, simply(several))
	add("slots", "`run --slots` in the last of %s", 10, simply(namedSlots))
	add("step", "`run --token` with %s waiters", 10, simply(step()))
	add("on-stop", "The same with `--on-stop` and %s waiters", 10, simply(step("--on-stop=true")))
	add("keeper", "`acquire --while` and its release beside %s held locks", 100, simply(kept))
	add("priority", "`run --priority --supersede` joining and leaving %s waiters", 100, simply(overtaking))
	for _, s := range []struct {
		id, name string
		start    func(*lab) (flags []string)
	}{
		{"plain", "one server", plainFlags}, {"local", "`--local`", localFlags}, {"tls", "TLS", tlsFlags},
		{"quorum", "a quorum of three", quorumFlags}, {"sentinel", "Sentinel, with a replica", sentinelFlags}, {"cluster", "Cluster", clusterFlags},
	} {
		add(s.id, "Each of %s runs at once on one lock, "+s.name, 1, func(l *lab) scene { return queueing(s.start(l)) })
	}
	return t
}

// emptyDatabase returns a client for the trial, and the URL, of a database that it alone uses.
func (l *lab) emptyDatabase(config lock.Config) (*lock.Client, *redis.Client, string) {
	rdb := redis.NewClient(&redis.Options{Addr: l.redis().Addr, DB: 1, ReadTimeout: time.Minute})
	l.trial.Cleanup(func() { rdb.Close() })
	l.must(rdb.FlushDB(l.ctx).Err())
	// The first database's marker has long been open, and saves each trial the two seconds of a new epoch.
	l.redis().Do("COPY", protocol.EpochKey("", 0), protocol.EpochKey("", 0), "DB", 1)
	return l.locks(rdb, config), rdb, l.redis().URL() + "/1"
}

// unrenewed locks add no traffic to what is being timed.
func unrenewed(o lock.Options) lock.Options {
	o.Detached, o.TTL = true, time.Hour
	return o
}

func (l *lab) timer(words []string) func() time.Duration {
	return func() time.Duration { return l.time(words...) }
}

// detached times the first or the second of an acquire and its release.
func detached(step int) scene {
	return func(l *lab, others int) func() time.Duration {
		locks, _, url := l.emptyDatabase(lock.Config{})
		l.hold(locks, others, unrenewed(lock.Options{}), l.name)
		return func() time.Duration {
			token := l.name()
			return []time.Duration{
				l.time(l.rlock("acquire", url, "job", "--token", token, "--ttl=1m")...),
				l.time(l.rlock("release", url, "job", "--token", token, "--quiet")...),
			}[step]
		}
	}
}

func job() string { return "job" }

func inspecting(l *lab, waiters int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{})
	l.hold(locks, 1, unrenewed(lock.Options{}), job)
	l.trial.Cleanup(l.enqueue([]*lock.Client{locks}, job(), waiters))
	return l.timer(l.rlock("inspect", url, job()))
}

func history(l *lab, runs int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{History: true})
	for range runs {
		l.must(l.hold(locks, 1, lock.Options{}, job)[0].Release(l.ctx))
	}
	return l.timer(l.rlock("history", url, job()))
}

func listing(l *lab, held, otherKeys int) func() time.Duration {
	locks, rdb, url := l.emptyDatabase(lock.Config{})
	l.must(rdb.Eval(l.ctx, `for i = 1, ARGV[1] do redis.call('SET', 'data:' .. i, i) end return 0`, nil, otherKeys).Err())
	l.hold(locks, held, unrenewed(lock.Options{}), l.name)
	return l.lineCounter(held, l.rlock("list", url, "--json"))
}

func pooled(l *lab, slots int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{})
	l.hold(locks, slots-1, unrenewed(lock.Options{Limit: slots}), job)
	return l.timer(l.rlock("run", url, job(), "--limit", strconv.Itoa(slots), "--", "true"))
}

func shared(l *lab, holders int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{})
	l.hold(locks, holders, unrenewed(lock.Options{Shared: true}), job)
	return l.timer(l.rlock("run", url, job(), "--shared", "--", "true"))
}

func queueing(flags []string) scene {
	return func(l *lab, runs int) func() time.Duration {
		wrapper := slices.Concat([]string{l.build(".."), "run", l.name(), "--wait=forever"}, flags, []string{"--"})
		l.time(append(wrapper, "true")...) // starts the server of --local
		return func() time.Duration {
			took, _ := l.relay(wrapper, make([]time.Duration, runs))
			return took / time.Duration(runs)
		}
	}
}

func plainFlags(l *lab) []string { return []string{"--redis", l.redis().URL()} }

func localFlags(*lab) []string { return []string{"--local"} }

func tlsFlags(l *lab) []string {
	s := redistest.StartTLS(l, "--tls-auth-clients", "no")
	s.WaitSettled()
	return []string{"--redis", s.URL(), "--tls-ca", s.TLS.CA}
}

func quorumFlags(l *lab) []string {
	servers := redistest.Servers{redistest.Start(l), redistest.Start(l), redistest.Start(l)}
	servers.WaitSettled()
	return []string{"--quorum", "--redis", servers[0].URL(), "--redis", servers[1].URL(), "--redis", servers[2].URL()}
}

func sentinelFlags(l *lab) []string {
	group := redistest.StartSentinel(l, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	return []string{"--redis", group.URL()}
}

func clusterFlags(l *lab) []string {
	cluster := redistest.StartCluster(l, 0)
	cluster.WaitSettled()
	return []string{"--redis", cluster.URL()}
}
