package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"
)

// A finding is something that the chaos run counts.
type finding string

const (
	grants         finding = "grants"
	faults         finding = "faults"
	overlaps       finding = "overlaps"
	falseSuccesses finding = "false successes"
	overfullPools  finding = "pools over their limit"
	slotsTwice     finding = "slots given twice"
	mixed          finding = "readers beside a writer"
	starved        finding = "writers overtaken"
	fencesBack     finding = "fences that did not grow"
	oddExits       finding = "unexplained exits"
)

var headlines = []finding{grants, faults, overlaps, falseSuccesses, overfullPools, slotsTwice, mixed, starved, fencesBack, oddExits}

// judge reports all findings. Those that come with culprits are broken promises.
func judge(calls []*call, report func(what finding, culprits ...*call)) {
	jobs := map[kind][]*call{}
	for _, c := range calls {
		judgeExit(c, report)
		if c.fault.name != "" {
			report(faults)
			report(finding("fault: " + c.fault.name))
		}
		if c.first != 0 {
			report(grants)
			jobs[c.kind] = append(jobs[c.kind], c)
		}
	}
	for _, ofOneLock := range jobs {
		judgeTurns(ofOneLock, report)
	}
}

// judgeExit does not allow "busy": whoever waits a minute in vain was starved, or found a stranded lock.
func judgeExit(c *call, report func(finding, ...*call)) {
	report(finding(fmt.Sprintf("exit %3d", c.code)))
	switch {
	case c.code == 0 && !c.done && !c.fault.signals:
		report(falseSuccesses, c)
	case c.code == 0, c.code == exitLost, c.code == exitUnavailable && c.first == 0:
	case c.code > 128 && c.fault.fatal:
	default:
		report(oddExits, c)
	}
}

func judgeTurns(jobs []*call, report func(finding, ...*call)) {
	slices.SortFunc(jobs, func(a, b *call) int { return cmp.Compare(a.first, b.first) })
	for i, later := range jobs {
		running := []*call{later}
		for _, earlier := range jobs[:i] {
			breach := conflict(earlier, later)
			if earlier.last > later.first {
				running = append(running, earlier)
				if breach != "" {
					report(breach, earlier, later)
				}
			}
			if earlier.fence == later.fence || breach != "" && earlier.fence > later.fence {
				report(fencesBack, earlier, later)
			}
			if !later.queued.IsZero() && earlier.launched.After(later.queued) {
				report(starved, later, earlier)
			}
		}
		if later.kind == pool && (len(running) > poolSize || later.slot < 1 || later.slot > poolSize) {
			report(overfullPools, running...)
		}
	}
}

// conflict returns what it would be if a and b ran at once: "" if that is allowed.
func conflict(a, b *call) finding {
	switch {
	case a.reader && b.reader, a.slot != b.slot:
		return ""
	case a.reader || b.reader:
		return mixed
	case a.kind == pool:
		return slotsTwice
	}
	return overlaps
}

func TestJudgeFindsEachBreach(t *testing.T) {
	t.Parallel()
	now := time.Now()
	job := func(c call, first, last int) *call {
		c.first, c.last, c.fence, c.done = first, last, cmp.Or(c.fence, int64(first)), true
		return &c
	}
	inSlot := func(slot, first int) *call { return job(call{kind: pool, slot: slot}, first, 9) }
	for want, calls := range map[finding][]*call{
		overlaps:       {job(call{}, 1, 3), job(call{}, 2, 4)},
		falseSuccesses: {{first: 1, last: 1}},
		overfullPools:  {inSlot(1, 1), inSlot(2, 2), inSlot(3, 3), inSlot(4, 4)},
		slotsTwice:     {inSlot(1, 1), inSlot(1, 2)},
		mixed:          {job(call{reader: true}, 1, 3), job(call{}, 2, 4)},
		starved:        {job(call{reader: true, launched: now.Add(1)}, 1, 2), job(call{queued: now}, 3, 4)},
		fencesBack:     {job(call{fence: 9}, 1, 2), job(call{}, 3, 4)},
		oddExits:       {{code: 75}},
	} {
		var got []finding
		judge(calls, func(what finding, culprits ...*call) {
			if len(culprits) > 0 {
				got = append(got, what)
			}
		})
		if !slices.Equal(got, []finding{want}) {
			t.Errorf("found %q, want %q", got, want)
		}
	}
}
