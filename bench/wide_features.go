package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// The scenes for turns, steps, several locks and the fleet.

func runOnce(l *lab, locks *lock.Client, name string, options lock.Options) error {
	return locks.Do(l.ctx, name, options, func(context.Context, *lock.Lease) error { return nil })
}

// manyJobs times a command that prints a line for each of so many jobs, which have each run once.
func manyJobs(verb string) scene {
	return func(l *lab, jobs int) func() time.Duration {
		locks, _, url := l.emptyDatabase(lock.Config{History: true})
		for _, err := range inParallel(jobs, func(i int) error { return runOnce(l, locks, strconv.Itoa(i), lock.Options{OncePer: 24 * time.Hour}) }) {
			l.must(err)
		}
		return l.lineCounter(jobs, l.rlock(verb, url, "--json"))
	}
}

// lineCounter times a command, and checks how many lines it prints.
func (l *lab) lineCounter(want int, words []string) func() time.Duration {
	return func() time.Duration {
		cmd, start := l.command(words...), time.Now()
		out, err := cmd.Output()
		took := time.Since(start)
		if lines := bytes.Count(out, []byte("\n")); err != nil || lines != want {
			l.Fatalf("%s printed %d of %d lines (%v)", words[1], lines, want, err)
		}
		return took
	}
}

func forgetting(l *lab, runs int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{History: true})
	return func() time.Duration {
		for range runs {
			l.must(runOnce(l, locks, job(), lock.Options{}))
		}
		return l.time(l.rlock("forget", url, job(), "--quiet")...)
	}
}

// scheduled has so many ticks in a day.
func scheduled(l *lab, ticks int) func() time.Duration {
	_, _, url := l.emptyDatabase(lock.Config{})
	schedule := fmt.Sprintf("0-%d 0-%d * * *", ticks/10-1, 9)
	return func() time.Duration {
		return l.time(l.rlock("run", url, l.name(), "--schedule", schedule, "--tz", "Europe/Berlin", "--", "true")...)
	}
}

func keyed(l *lab, keys int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{History: true})
	for range keys {
		l.must(runOnce(l, locks, job(), lock.Options{Turn: lock.Turn{Key: l.name()}}))
	}
	return l.timer(l.rlock("run", url, job(), "--once", "v1", "--again", "--", "true"))
}

func several(l *lab, locks int) func() time.Duration {
	_, _, url := l.emptyDatabase(lock.Config{})
	return l.timer(l.rlock("run", url, slices.Concat(numbers(locks), []string{"--", "true"})...))
}

func namedSlots(l *lab, slots int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{})
	l.hold(locks, slots-1, unrenewed(lock.Options{Slots: numbers(slots)}), job)
	return l.timer(l.rlock("run", url, job(), "--slots", strings.Join(numbers(slots), ","), "--", "true"))
}

func numbers(n int) (words []string) {
	for i := range n {
		words = append(words, strconv.Itoa(i))
	}
	return words
}

// step times a run that attaches, with more flags, to a lock that others wait for.
func step(flags ...string) scene {
	return func(l *lab, waiters int) func() time.Duration {
		locks, _, url := l.emptyDatabase(lock.Config{})
		token := l.hold(locks, 1, unrenewed(lock.Options{}), job)[0].Token()
		l.trial.Cleanup(l.enqueue([]*lock.Client{locks}, job(), waiters))
		return l.timer(l.rlock("run", url, slices.Concat([]string{job(), "--token", token}, flags, []string{"--", "true"})...))
	}
}

func kept(l *lab, others int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{})
	l.hold(locks, others, unrenewed(lock.Options{}), l.name)
	return func() time.Duration {
		token := l.name()
		return l.time(l.rlock("acquire", url, job(), "--token", token, "--while", strconv.Itoa(os.Getpid()))...) +
			l.time(l.rlock("release", url, job(), "--token", token)...)
	}
}

// overtaking times a caller that goes to the head of the queue, and gives up at once.
func overtaking(l *lab, waiters int) func() time.Duration {
	locks, _, url := l.emptyDatabase(lock.Config{})
	l.hold(locks, 1, unrenewed(lock.Options{}), job)
	l.trial.Cleanup(l.enqueue([]*lock.Client{locks}, job(), waiters))
	return l.timer(l.rlock("run", url, job(), "--priority=1", "--supersede", "--wait=1ns", "--busy-exit=0", "--", "true"))
}
