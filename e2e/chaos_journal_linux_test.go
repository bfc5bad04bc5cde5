package e2e

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// A call is one job, from asking for its lock to its exit code.
type call struct {
	*process // nil for the library
	id       int
	kind     kind
	reader   bool
	style    style
	lease    time.Duration

	launched, queued, ended time.Time
	queuedAt                int   // the same moment as a line of the journal
	fault                   fault // if it hit
	trap                    *redistest.Trap
	code                    int
	message                 string

	// What its job wrote.
	started     chan struct{}
	first, last int // line numbers in the journal; 0 if it never started
	fence       int64
	slot        int
	guardian    *os.Process
	token       string
	done        bool
}

func (c *call) hasStarted() bool { return isClosed(c.started) }

func (c *call) awaitStart() bool {
	select {
	case <-c.started:
		return true
	case <-c.exited:
		return false
	}
}

func describe(calls []*call) string {
	var text strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&text, "call %d at %s by %s: %s lock, reader %t, slot %d, fence %d, lines %d to %d, done %t, fault %q, exit %d\n%s",
			c.id, c.launched.Format(time.StampMilli), c.style, c.kind, c.reader, c.slot, c.fence, c.first, c.last, c.done, c.fault.name, c.code, c.message)
	}
	return text.String()
}

// A journal is the one pipe that all jobs write to, which orders their lines without a clock.
type journal struct {
	input *os.File
	ended chan struct{}

	mu    sync.Mutex
	lines int
	record
}

// A record is all that the judge goes by.
type record struct {
	calls        []*call // by id
	disturbances []disturbance
}

// A disturbance is the time during which a fault could harm others.
type disturbance struct {
	harm
	kind
	from, to time.Time
}

func newJournal() *journal {
	output, input, err := os.Pipe()
	check(err)
	j := &journal{input: input, ended: make(chan struct{})}
	go func() {
		defer close(j.ended)
		defer output.Close()
		for lines := bufio.NewScanner(output); lines.Scan(); {
			j.note(strings.Fields(lines.Text()))
		}
	}()
	return j
}

func (j *journal) add(k kind, reader bool, s style, lease time.Duration) *call {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := &call{id: len(j.calls), kind: k, reader: reader, style: s, lease: lease, launched: time.Now(), started: make(chan struct{})}
	j.calls = append(j.calls, c)
	return c
}

func (j *journal) disturbed(d disturbance) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.disturbances = append(j.disturbances, d)
}

// note takes a line of a job's or of its worker's.
func (j *journal) note(words []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines++
	c := j.calls[must(strconv.Atoi(words[0]))]
	if slices.Contains(words, "queued") { // from the test, and no sign of work
		c.queuedAt = j.lines
		return
	}
	c.last = j.lines
	switch {
	case len(words) == 1:
	case words[1] == "done":
		c.done = true
	default:
		c.first, c.fence, c.slot = j.lines, must(strconv.ParseInt(words[2], 10, 64)), must(strconv.Atoi(words[3]))
		if c.style != library {
			c.guardian, c.token = must(os.FindProcess(must(strconv.Atoi(words[4])))), words[5]
		}
		close(c.started)
	}
}

// close waits until no process is left that could write.
func (j *journal) close() record {
	j.input.Close()
	<-j.ended
	return j.record
}
