package job

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func playOrphan(file string) {
	note(file, fmt.Sprint(Ancestors()))
	for !Orphaned() {
		time.Sleep(tick)
	}
	note(file, "died")
	os.Exit(0)
}

func TestAncestorsAndTheParentsDeath(t *testing.T) {
	t.Parallel()
	r := prepare(t, options{})
	r.cmd.Path, r.cmd.Args = "/bin/sh", []string{"sh", "-c", `"$SELF" outlive log & exec "$SELF" work parent`}
	r.start("parent")
	parent, _ := lookUp(r.cmd.Process.Pid)
	self, _ := lookUp(os.Getpid())
	line := fmt.Sprint(append([]Process{parent.Process, self.Process}, Ancestors()...))
	if strings.Contains(line, "@") != subreaper {
		t.Errorf("start times in %s", line)
	}
	r.awaitMore("parent.ticks", 50)
	r.expectLines("log", line)
	r.touch("parent.stop")
	r.expectLines("log", line, "died")
}

func TestDescribe(t *testing.T) {
	t.Parallel()
	var list []process
	for pid, name := range []string{"a b", "\x1b[2J", "c", "d", "e"} {
		list = append(list, process{Process: Process{PID: pid}, name: name})
	}
	if got, want := describe(list), "pid 0 (a b), pid 1 (?[2J), pid 2 (c) and 2 more"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
