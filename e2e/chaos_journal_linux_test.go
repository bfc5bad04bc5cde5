package e2e

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// A call is one rlock run.
type call struct {
	*process
	id               int
	kind             kind
	reader           bool
	launched, queued time.Time
	fault            fault // if it hit
	trap             *redistest.Trap
	code             int
	message          string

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
		fmt.Fprintf(&text, "call %d at %s: %s lock, reader %t, slot %d, fence %d, lines %d to %d, done %t, fault %q, exit %d\n%s",
			c.id, c.launched.Format(time.StampMilli), c.kind, c.reader, c.slot, c.fence, c.first, c.last, c.done, c.fault.name, c.code, c.message)
	}
	return text.String()
}

// A journal is the one pipe that all jobs write to, which orders their lines without a clock.
type journal struct {
	input *os.File
	ended chan struct{}

	mu    sync.Mutex
	calls []*call // by id
}

func newJournal() *journal {
	output, input, err := os.Pipe()
	check(err)
	j := &journal{input: input, ended: make(chan struct{})}
	go func() {
		defer close(j.ended)
		defer output.Close()
		for number, lines := 1, bufio.NewScanner(output); lines.Scan(); number++ {
			j.note(number, strings.Fields(lines.Text()))
		}
	}()
	return j
}

func (j *journal) add(k kind, reader bool) *call {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := &call{id: len(j.calls), kind: k, reader: reader, launched: time.Now(), started: make(chan struct{})}
	j.calls = append(j.calls, c)
	return c
}

// note takes a line of chaosJob's or of its worker's.
func (j *journal) note(number int, words []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.calls[must(strconv.Atoi(words[0]))]
	c.last = number
	switch {
	case len(words) == 1:
	case words[1] == "done":
		c.done = true
	default:
		c.first, c.fence, c.slot = number, must(strconv.ParseInt(words[2], 10, 64)), must(strconv.Atoi(words[3]))
		c.guardian, c.token = must(os.FindProcess(must(strconv.Atoi(words[4])))), words[5]
		close(c.started)
	}
}

// close waits until no process is left that could write.
func (j *journal) close() []*call {
	j.input.Close()
	<-j.ended
	return j.calls
}
