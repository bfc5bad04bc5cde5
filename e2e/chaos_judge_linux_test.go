package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	priorityLost   finding = "urgent callers overtaken"
	oddExits       finding = "unexplained exits"
	needlessStops  finding = "healthy jobs stopped"
)

var headlines = []finding{grants, faults, overlaps, falseSuccesses, overfullPools, slotsTwice, mixed, starved, priorityLost, fencesBack, oddExits, needlessStops}

// judge reports all findings. Those that come with culprits are broken promises, or needless stops.
func (r record) judge(report func(what finding, culprits ...*call)) {
	jobs := map[kind][]*call{}
	for _, c := range r.calls {
		r.judgeExit(c, report)
		if c.fault.name != "" {
			report(faults)
			report(finding("fault: " + c.fault.name))
		}
		if c.first != 0 {
			report(grants)
			report(finding("grants to " + c.style))
			for _, k := range c.locks() {
				jobs[k] = append(jobs[k], c)
			}
		}
	}
	for k, ofOneLock := range jobs {
		slices.SortFunc(ofOneLock, func(a, b *call) int { return cmp.Compare(a.first, b.first) })
		r.judgeTurns(k, ofOneLock, report)
	}
}

// judgeExit allows "busy" only for a waiter that was sent away: whoever waits a minute in vain was starved, or found a stranded lock.
func (r record) judgeExit(c *call, report func(finding, ...*call)) {
	report(finding(fmt.Sprintf("exit %3d", c.code)))
	switch {
	case c.code == 0 && !c.done && !c.fault.signals:
		report(falseSuccesses, c)
	case c.code == exitLost && c.first != 0 && !r.excusesStop(c):
		report(needlessStops, c)
	case c.code == 0, c.code == exitLost, c.code == exitUnavailable && c.first == 0:
	case c.code == exitBusy && c.first == 0 && (c.fault.dismisses || c.style == superseding && strings.Contains(c.message, "superseded")):
	case c.code > 128 && c.fault.fatal:
	default:
		report(oddExits, c)
	}
}

// excusesStop reports whether any fault gave rlock a reason to stop the job.
func (r record) excusesStop(c *call) bool {
	return c.fault.fatal || c.fault.cutsOff || r.disturbed(c.launched, c.ended, func(d disturbance) bool {
		// A lease may be a third gone when the stall begins, and its job needs time to stop.
		return d.harm == stalls && d.to.Sub(d.from) > c.lease/3 ||
			d.harm == revokesAll && slices.Contains(c.locks(), d.kind) ||
			d.harm == cutsOffAll && c.style == library
	})
}

func (r record) disturbed(from, to time.Time, matters func(disturbance) bool) bool {
	return slices.ContainsFunc(r.disturbances, func(d disturbance) bool { return d.from.Before(to) && d.to.After(from) && matters(d) })
}

// lookBack is how many of the jobs that have ended each is compared with. A breach of order shows among neighbours.
const lookBack = 100

func (r record) judgeTurns(k kind, jobs []*call, report func(finding, ...*call)) {
	var running []*call
	for i, later := range jobs {
		running = slices.DeleteFunc(running, func(c *call) bool { return c.last < later.first })
		for _, earlier := range running {
			if breach := conflict(earlier, later); breach != "" {
				report(breach, earlier, later)
			}
		}
		if running = append(running, later); k == pool && (len(running) > poolSize || later.slot < 1 || later.slot > poolSize) {
			report(overfullPools, running...)
		}
		if later.kind == k { // a call's fence and its watched place are those of its first lock
			r.judgeOrder(jobs[max(0, i-lookBack):i], later, report)
		}
	}
}

func (r record) judgeOrder(before []*call, later *call, report func(finding, ...*call)) {
	var overtakers []*call
	for _, earlier := range before {
		behind := earlier.fence == later.fence || conflict(earlier, later) != "" && earlier.fence > later.fence
		if earlier.kind == later.kind && behind && !r.disturbed(earlier.launched, later.ended, func(d disturbance) bool { return d.harm == rewinds }) {
			report(fencesBack, earlier, later)
		}
		switch {
		case later.queued.IsZero():
		case later.style != urgent && earlier.launched.After(later.queued):
			report(starved, later, earlier)
		// The library passes one grant among its callers for a moment.
		case later.style == urgent && earlier.style != urgent && earlier.style != library && earlier.first > later.queuedAt:
			overtakers = append(overtakers, earlier)
		}
	}
	if len(overtakers) > 1 { // one may have had the lock already
		report(priorityLost, append(overtakers, later)...)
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
		oddExits:       {{code: exitBusy}},
		priorityLost:   {job(call{}, 2, 3), job(call{}, 4, 5), job(call{style: urgent, queued: now, queuedAt: 1}, 6, 7)},
		needlessStops:  {job(call{code: exitLost}, 1, 2)},
	} {
		var got []finding
		record{calls: calls}.judge(func(what finding, culprits ...*call) {
			if len(culprits) > 0 {
				got = append(got, what)
			}
		})
		if !slices.Equal(got, []finding{want}) {
			t.Errorf("found %q, want %q", got, want)
		}
	}
}
