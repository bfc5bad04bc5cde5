package main

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestContendCatchesALockThatDoesNotExclude(t *testing.T) {
	t.Parallel()
	open := func(context.Context, string) (func() error, error) { return func() error { return nil }, nil }
	_, err := contend(t.Context(), 8, []locker{open}, []string{"a"}, time.Minute, func() error { return nil })
	if !errors.Is(err, errOverlap) {
		t.Errorf("got %v, want an overlap", err)
	}
}

func TestGapsBetweenJobs(t *testing.T) {
	t.Parallel()
	if gaps, err := gapsBetween("30 40\n10 25\n41 50\n", 3); err != nil || !slices.Equal(gaps, []time.Duration{5, 1}) {
		t.Errorf("got %v, %v", gaps, err)
	}
	if _, err := gapsBetween("20 30\n10 40\n", 2); !errors.Is(err, errOverlap) {
		t.Errorf("got %v, want an overlap", err)
	}
	if _, err := gapsBetween("10 20\n", 2); err == nil {
		t.Error("a job that never ran went unnoticed")
	}
}

func TestEachPeerIsShownAtItsBest(t *testing.T) {
	t.Parallel()
	scripted := func(column, settings string, trials ...[]float64) entrant {
		return entrant{column, settings, func(time.Duration) []float64 {
			trials = append(trials[1:], trials[0])
			return trials[0]
		}}
	}
	b := benchmark{
		work:    "Work",
		figures: []figure{{name: "rate", unit: "/s", rising: true}, {name: "wait", unit: "ms", peersOnly: true}},
		entrants: func(*lab) []entrant {
			return []entrant{
				scripted("ours", "", []float64{1, 0.5}, []float64{3000, 0.25}, []float64{9000, 0.1}),
				scripted("a", "eager", []float64{1500, 80}), scripted("a", "calm", []float64{100, 2.5}),
				scripted("b", "", []float64{1000, 2}), scripted(ceiling, "", []float64{5000, 1}),
			}
		},
	}
	r := plan{entrants: regexp.MustCompile(""), rounds: 3}.run(&lab{ctx: t.Context()}, b)
	got := table{title: "Title", note: "Note.", columns: []string{"ours", "a", "b", ceiling}, ratio: "Lead"}.markdown([]result{r})
	want := `## Title

Note.

| Work | ours | a | b | ceiling | Lead |
|---|---|---|---|---|---|
| Work: rate | 3,000 /s | 1,500 /s (eager) | 1,000 /s | 5,000 /s | 2.00× a |
| Work: wait | 0.250 ms | 2.50 ms (calm) | 2 ms |  | 8.00× b |

`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
