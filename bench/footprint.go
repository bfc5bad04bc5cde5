package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func footprintTable() table {
	return table{
		title: "A `run` at rest", columns: []string{"holding", "waiting"},
		note: "The wrapper and its guardian together, without the job. RSS counts the pages that they share twice, and PSS once.",
		benchmarks: []benchmark{{
			id: "footprint", work: "`run -- sleep`", once: true,
			figures: []figure{
				{name: "PSS", unit: "MB"},
				{name: "RSS", unit: "MB"},
				{name: "CPU", unit: "ms/s"},
				{name: "commands", unit: "/s"},
			},
			entrants: func(l *lab) []entrant {
				return []entrant{
					{column: "holding", trial: func(length time.Duration) []float64 { return l.footprint(0, 4*length) }},
					{column: "waiting", trial: func(length time.Duration) []float64 { return l.footprint(1, 5*length) }},
				}
			},
		}},
	}
}

// footprint watches a run that has so many holders ahead of it, 0 or 1.
func (l *lab) footprint(ahead int, length time.Duration) []float64 {
	name, locks := l.name(), l.locks(l.client(l.redis().Addr, tuning{}), lock.Config{})
	l.hold(locks, ahead, lock.Options{}, func() string { return name })
	proxy := redistest.NewProxy(&l.trial, l.redis().Addr)
	run := l.command(l.rlock("run", proxy.Addr, name, "--wait=forever", "--quiet", "--", "sleep", "3600")...)
	run.Stderr = nil // it is about to be interrupted
	l.background(&l.trial, run)
	redistest.Eventually(l, "the run to hold or wait", func() bool {
		info, err := locks.Inspect(l.ctx, name)
		l.must(err)
		return len(info.Holders)+len(info.Waiters) > ahead
	})
	time.Sleep(200 * time.Millisecond) // for the last of its start-up

	processes := l.withChildren(run.Process.Pid)
	cpu := func() float64 { return l.sum(processes, "task/*/schedstat", "") / 1e6 }
	before := cpu()
	proxy.ResetStats()
	time.Sleep(length)
	megabytes := func(label string) float64 { return l.sum(processes, "smaps_rollup", label) * 1024 / 1e6 }
	return []float64{
		megabytes("\nPss:"), megabytes("\nRss:"),
		(cpu() - before) / length.Seconds(), float64(proxy.Stats().Commands) / length.Seconds(),
	}
}

// withChildren returns the directories in /proc of a process and its living children.
func (l *lab) withChildren(pid int) []string {
	dirs := []string{"/proc/" + strconv.Itoa(pid)}
	files, err := filepath.Glob("/proc/[0-9]*/status")
	l.must(err)
	for _, file := range files {
		status, _ := os.ReadFile(file) // others' processes come and go
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) && !strings.Contains(string(status), "(zombie)") {
			dirs = append(dirs, filepath.Dir(file))
		}
	}
	return dirs
}

// sum adds up the number that follows label in each file of dirs that matches pattern.
func (l *lab) sum(dirs []string, pattern, label string) (total float64) {
	for _, dir := range dirs {
		files, _ := filepath.Glob(filepath.Join(dir, pattern))
		if files == nil {
			l.Fatalf("there is no %s/%s", dir, pattern)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			l.must(err)
			_, rest, _ := strings.Cut(string(text), label)
			var n float64
			_, err = fmt.Sscan(rest, &n)
			l.must(err)
			total += n
		}
	}
	return total
}
