package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func playAcquire(encoded, pid string) {
	n, err := strconv.Atoi(pid)
	must(err)
	target, err := FindTarget(n)
	if err == nil {
		err = StartKeeper(context.Background(), target, []byte(encoded))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	for exists("linger") {
		time.Sleep(tick)
	}
	os.Exit(0)
}

func playKeeper(k *Keeper, payload []byte) error {
	var o options
	if json.Unmarshal(payload, &o) != nil {
		return errors.New("no such lock")
	}
	note("keeper", fmt.Sprint(os.Getpid()))
	ending := k.Watch(newFakeLease(o.TTL), o.Grace)
	note("outcome", fmt.Sprint(ending, liveWorkers(".")))
	return nil
}

// prepareScript sets up a shell that leaves a keeper for itself, and then runs script.
func prepareScript(t *testing.T, o options, script string) *trial {
	t.Helper()
	r := prepare(t, o)
	r.cmd.Path = "/bin/sh"
	r.cmd.Args = []string{"sh", "-c", `out=$("$SELF" acquire '` + o.encode() + `' $$ 2>&1 7>&1) || exit; ` + script}
	return r
}

// awaitKeepersLook waits through several of the keeper's looks.
func (r *trial) awaitKeepersLook() {
	r.Helper()
	r.awaitMore("deadlines", 8)
}

func (r *trial) expectEnding(want Ending, alive ...string) {
	r.Helper()
	r.expectLines("outcome", fmt.Sprint(want, alive))
}

func (r *trial) keeper() int {
	pid, err := strconv.Atoi(r.awaitLines("keeper", 1)[0])
	must(err)
	return pid
}

// The test never reaps the script, so this also shows that a zombie holds no lock.
func TestKeeperWaitsForOrphansButNotDaemons(t *testing.T) {
	t.Parallel()
	r := prepareScript(t, options{}, inSession+`"$SELF" work daemon & "$SELF" work orphan & exec "$SELF" work script`).
		start("daemon", "orphan", "script")
	r.awaitKeepersLook()
	send(syscall.SIGTERM, r.keeper())
	r.touch("script.stop")
	r.awaitKeepersLook()
	r.expectLines("outcome")
	r.touch("orphan.stop")
	r.expectEnding(Finished, "daemon")
	r.expectLines("daemon.signals")
}

func TestKeeperDoesNotWaitForItsStarter(t *testing.T) {
	t.Parallel()
	r := prepareScript(t, options{}, "")
	r.touch("linger")
	r.cmd.Args[2] = `"$SELF" acquire '` + options{}.encode() + `' $$ & exec "$SELF" work script`
	r.start("script").awaitKeepersLook()
	r.touch("script.stop")
	r.expectEnding(Finished)
}

func TestReleaseStopsNobody(t *testing.T) {
	t.Parallel()
	r := prepareScript(t, options{}, `exec "$SELF" work a`).start("a")
	r.touch("let-go")
	r.expectEnding(Released, "a")
	r.expectLines("a.signals")
}

// The members are signalled in this order, and a shell whose command died first would go on to its next.
func TestKeeperListsParentsFirst(t *testing.T) {
	t.Parallel()
	r := prepare(t, options{})
	r.cmd.Path, r.cmd.Args = "/bin/sh", []string{"sh", "-c", `"$SELF" work a & "$SELF" work b & "$SELF" work c & wait`}
	r.start("a", "b", "c")
	shell, _ := lookUp(r.cmd.Process.Pid)
	var script tree
	script.followForeign(shell.Process, Process{})
	for range 20 {
		if members, _ := script.look(); len(members) != 4 || members[0].PID != shell.PID {
			t.Fatalf("the members are %v, and the shell is %d", pidsOf(members), shell.PID)
		}
	}
}

func TestKeeperStopsTheScript(t *testing.T) {
	t.Parallel()
	const script = inSession + `"$SELF" work daemon & ` + inGroup + `"$SELF" work group & sh -c '"$SELF" work deep; true'; true`
	workers := []string{"daemon", "group", "deep"}
	for name, o := range map[string]options{
		"silent":  {TTL: shortTTL, Grace: time.Hour},
		"revoked": {TTL: time.Hour, Grace: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The script shares its process group with a bystander.
			r := prepareScript(t, o, script).under(`("$SELF" work bystander &)`).start(append(workers, "bystander")...)
			r.touch(name)
			r.expectEnding(Lost, "bystander")
			r.expectLines("bystander.signals")
			r.touch("bystander.stop")
			r.expectGoneInTime(workers...)
			for _, worker := range workers {
				r.expectLines(worker+".signals", "SIGTERM")
			}
		})
	}
}

func TestKeeperFrozen(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := prepareScript(t, options{TTL: shortTTL}, `"$SELF" work a; true`).start("a")
	r.awaitKeepersLook()
	r.touch("silent")
	send(syscall.SIGSTOP, r.keeper())
	r.expectGoneInTime("a")
	r.expectEnding(Lost)
}

func TestKeeperReportsItsError(t *testing.T) {
	t.Parallel()
	r := prepareScript(t, options{}, "")
	r.cmd.Args[2] = `"$SELF" acquire nonsense $$; exit`
	if out, code := r.output(); out != "no such lock\n" || code != 1 {
		t.Errorf("got %q, exit code %d", out, code)
	}
}

func TestReusedPIDIsNoMember(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	parent := Ancestors()[0]
	earlier := tree{foreign: true, seen: map[int]int64{parent.PID: parent.Start + 1}}
	if members, gone := earlier.look(); !gone {
		t.Errorf("found %v", members)
	}
}

func TestFindTarget(t *testing.T) {
	t.Parallel()
	zombie := exec.Command("true")
	must(zombie.Start())
	defer func() { _ = zombie.Wait() }()
	(&trial{T: t}).await("the child to end", func() bool {
		p, _ := lookUp(zombie.Process.Pid)
		return p.zombie
	})
	for pid, want := range map[int]string{
		-1: "not a process id", 0: "not a process id", 1: "pid 1 cannot be killed", os.Getpid(): "rlock itself",
		1 << 30: "no process", zombie.Process.Pid: "already ended",
	} {
		if _, err := FindTarget(pid); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pid %d: got %v, want %q", pid, err, want)
		}
	}
}
