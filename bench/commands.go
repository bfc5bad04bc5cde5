package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func commandTable() table {
	t := table{
		title: "Command line", columns: []string{"rlock", "flock", "etcdctl", "consul", "bare"}, ratio: "rlock's lead",
		note: "`bare` is a cobra, viper and go-redis program that only takes and frees a key, in three round trips with its greeting. " +
			"`flock` has no server, so the link does not slow it. A lead above 1× means that rlock is ahead.",
	}
	for _, k := range links {
		t.benchmarks = append(t.benchmarks, benchmark{
			id: k.id("run"), work: "`run -- true`, " + string(k), splits: 5,
			figures: []figure{{unit: "ms", against: []string{"etcdctl", "bare"}}},
			entrants: func(l *lab) []entrant {
				bare := wrapper{"bare", []string{l.build("bare"), "--redis", l.via(k, l.redis().Addr), l.name(), "--"}}
				return each(append(l.wrappers(k), bare), func(words []string, length time.Duration) float64 {
					return repeat(length/3, func() time.Duration { return l.time(append(words, "true")...) })
				})
			},
		}, benchmark{
			id: k.id("gap"), work: "One job's end to the next one's start, 16 queued, " + string(k),
			figures: []figure{{unit: "ms", against: []string{"etcdctl", "flock"}}},
			entrants: func(l *lab) []entrant {
				return each(l.wrappers(k), func(words []string, _ time.Duration) float64 {
					// The first job lasts until the others have queued.
					lengths := append([]time.Duration{400 * time.Millisecond}, slices.Repeat([]time.Duration{5 * time.Millisecond}, 16)...)
					_, gaps := l.relay(words, lengths)
					return millis(median(gaps))
				})
			},
		})
	}
	t.benchmarks = append(t.benchmarks, benchmark{
		id: "run/round-trips", work: "An uncontended `run`", once: true,
		figures:  []figure{{name: "round trips"}, {name: "connections"}},
		entrants: func(l *lab) []entrant { return []entrant{{column: "rlock", trial: l.roundTrips}} },
	})
	return t
}

// A wrapper is the words that go before a job to have it wait for one lock, and run under it.
type wrapper struct {
	column string
	words  []string
}

func (l *lab) wrappers(k link) []wrapper {
	l.require("flock", "--version", "apt install util-linux")
	l.require("etcd", "--version", "apt install etcd-server")
	l.require("etcdctl", "version", "apt install etcd-client")
	l.require("consul", "version", "micromamba install -c conda-forge consul")
	return []wrapper{
		{"rlock", l.rlock("run", l.via(k, l.redis().Addr), l.name(), "--wait=forever", "--")},
		{"flock", []string{"flock", l.name()}},
		{"etcdctl", []string{"etcdctl", "--endpoints", l.via(k, l.etcd()), "lock", l.name(), "--"}},
		{"consul", []string{"consul", "lock", "-http-addr", l.via(k, l.consul()), "-shell=false", l.name()}},
	}
}

func each(wrappers []wrapper, trial func(words []string, length time.Duration) float64) (entrants []entrant) {
	for _, w := range wrappers {
		entrants = append(entrants, entrant{column: w.column, trial: func(length time.Duration) []float64 {
			return []float64{trial(w.words, length)}
		}})
	}
	return entrants
}

// rlock returns the words of a command to one server.
func (l *lab) rlock(verb, server string, args ...string) []string {
	return slices.Concat([]string{l.build(".."), verb, "--redis", server}, args)
}

// time runs a command to its end.
func (l *lab) time(words ...string) time.Duration {
	cmd, start := l.command(words...), time.Now()
	if err := cmd.Run(); err != nil {
		l.Fatalf("%v: %v", words, err)
	}
	return time.Since(start)
}

// relay starts jobs of these lengths all at once under one wrapper, and checks that no two overlap.
func (l *lab) relay(wrapper []string, lengths []time.Duration) (took time.Duration, gaps []time.Duration) {
	stamps, err := os.OpenFile(l.dir+"/stamps", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	l.must(err)
	defer stamps.Close()
	var jobs []*exec.Cmd
	for _, length := range lengths {
		job := l.command(slices.Concat(wrapper, []string{l.build("stamp"), length.String()})...)
		job.Stdout = stamps
		jobs = append(jobs, job)
	}
	start := time.Now()
	for i, job := range jobs {
		l.must(job.Start())
		if i == 0 {
			time.Sleep(lengths[0] / 5) // a head start, so that a long first job is first
		}
	}
	for _, job := range jobs {
		if err := job.Wait(); err != nil {
			l.Fatalf("%v: %v", job, err)
		}
	}
	took = time.Since(start)

	text, err := os.ReadFile(stamps.Name())
	l.must(err)
	if gaps, err = gapsBetween(string(text), len(jobs)); err != nil {
		l.Fatalf("%v: %v", wrapper, err)
	}
	return took, gaps
}

var errOverlap = errors.New("two callers held one lock at once")

// gapsBetween reads what so many runs of the stamp program printed.
func gapsBetween(stamps string, jobs int) (gaps []time.Duration, err error) {
	type span struct{ began, ended int64 }
	spans, reader := make([]span, jobs), strings.NewReader(stamps)
	for i := range spans {
		if _, err := fmt.Fscanln(reader, &spans[i].began, &spans[i].ended); err != nil {
			return nil, fmt.Errorf("only %d of %d jobs ran: %w", i, jobs, err)
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.began, b.began) })
	for i, next := range spans[1:] {
		if next.began < spans[i].ended {
			return nil, errOverlap
		}
		gaps = append(gaps, time.Duration(next.began-spans[i].ended))
	}
	return gaps, nil
}

func (l *lab) roundTrips(time.Duration) []float64 {
	proxy := redistest.NewProxy(&l.trial, l.redis().Addr)
	l.time(l.rlock("run", proxy.Addr, l.name(), "--", "true")...)
	return []float64{float64(proxy.Stats().RoundTrips), float64(proxy.Stats().Connections)}
}
