package job

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

const ctrlC, ctrlZ, ctrlBackslash = "\x03", "\x1a", "\x1c"

// A console is a trial on a pseudo-terminal.
type console struct {
	*trial
	keyboard *os.File
}

// onTerminal starts the trial's command as the leader of a terminal's session.
func onTerminal(r *trial) console {
	r.Helper()
	keyboard, err := pty.Start(r.cmd)
	must(err)
	go func() { _, _ = io.Copy(io.Discard, keyboard) }()
	r.Cleanup(func() { keyboard.Close() })
	return console{r, keyboard}
}

// atPrompt types a line into an interactive bash, where $RUN runs a job.
func atPrompt(t *testing.T, o options, line string) console {
	t.Helper()
	r := prepare(t, o)
	must(os.WriteFile(r.path("run"), []byte(`exec "$SELF" wrap '`+o.encode()+`' "$@"`), 0o644))
	bash, err := exec.LookPath("bash")
	must(err)
	r.cmd.Path, r.cmd.Args = bash, []string{"bash", "--norc", "--noediting", "-i"}
	r.cmd.Env = append(r.cmd.Env, "RUN=sh run", "HISTFILE=")
	c := onTerminal(r)
	c.press(line + "\n")
	return c
}

func (c console) press(keys string) {
	_, err := c.keyboard.WriteString(keys)
	must(err)
}

// settle waits until the worker "a" has run for a while.
func (c console) settle() {
	c.Helper()
	c.awaitWorkers("a")
	c.awaitMore("deadlines", 3)
}

func TestTerminalInput(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{}, `$RUN sh -c 'echo >ready; read a; read b </dev/tty; echo $a $b >got'`)
	c.awaitLines("ready", 1)
	c.press("one\ntwo\n")
	c.expect(Result{})
	c.expectLines("got", "one two")
}

func TestPagerKeepsTheTerminal(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{}, `$RUN "$SELF" work a | sh -c 'head -n 1 </dev/tty >got; cat; echo end >>got'`)
	c.settle()
	c.press("q\n")
	c.expectLines("got", "q")
	c.touch("a.stop")
	c.expect(Result{})
	c.expectLines("got", "q", "end")
}

func TestTerminalSignalsArriveOnce(t *testing.T) {
	t.Parallel()
	for name, prefix := range map[string]string{"in our group": "", "in a group of its own": inGroup} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := atPrompt(t, options{}, `$RUN `+prefix+`"$SELF" work a`)
			wrapper, _ := c.pids()
			var want []string
			for _, step := range []struct {
				signal string
				act    func()
			}{
				{"SIGINT", func() { c.press(ctrlC) }},
				{"SIGQUIT", func() { c.press(ctrlBackslash) }},
				{"SIGTERM", func() { send(syscall.SIGTERM, -wrapper) }},
				{"SIGTERM", func() { send(syscall.SIGTERM, wrapper) }},
				{"SIGUSR1", func() { send(syscall.SIGUSR1, -wrapper) }},
			} {
				c.settle()
				step.act()
				want = append(want, step.signal)
				c.expectLines("a.signals", want...)
			}
			c.settle()
			c.touch("a.stop")
			c.expect(Result{})
			c.expectLines("a.signals", want...)
		})
	}
}

func TestCtrlCStopsTheCallingScript(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{}, `bash -c '$RUN sh -c "echo >ready; exec sleep 100"; echo >carried-on'`)
	c.awaitLines("ready", 1)
	c.awaitMore("deadlines", 1)
	c.press(ctrlC)
	c.expect(endedBy(syscall.SIGINT))
	c.press("echo $? >status\n")
	c.expectLines("status", "130")
	c.expectLines("carried-on")
}

func TestCtrlCStopsWhatCommandLeaves(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	c := atPrompt(t, options{}, `$RUN sh -c '"$SELF" work a & wait'`)
	c.settle()
	c.press(ctrlC)
	c.expect(endedBy(syscall.SIGINT))
}

// suspend presses Ctrl-Z and waits for the prompt.
func (c console) suspend() {
	c.Helper()
	c.press(ctrlZ + "echo >prompt\n")
	c.awaitLines("prompt", 1)
}

func TestSuspendAndResume(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{}, `$RUN "$SELF" work a`)
	c.settle()
	c.suspend()
	c.press("sleep 0.1; cp a.ticks before; sleep 0.2; cmp a.ticks before; echo $? >changed; fg\n")
	c.expectLines("changed", "0")
	c.awaitMore("a.ticks", 3)
	c.touch("a.stop")
	c.expect(Result{})
}

func TestSuspendedPastTheLease(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{TTL: shortTTL, Grace: time.Hour}, `$RUN sh -c '"$SELF" work a; true'`)
	c.settle()
	c.suspend()
	c.expectGoneInTime("a")
	c.press("fg\n")
	c.expect(lost(endedBy(syscall.SIGKILL)))
	c.expectLines("a.signals")
}

func TestCtrlZWithNoShellToResume(t *testing.T) {
	t.Parallel()
	c := onTerminal(prepare(t, options{}, "sh", "-c", `exec "$SELF" work a`))
	c.settle()
	c.press(ctrlZ)
	c.settle()
	c.touch("a.stop")
	c.expect(Result{})
}

func TestLossSparesTheRestOfThePipeline(t *testing.T) {
	t.Parallel()
	c := atPrompt(t, options{}, `$RUN sh -c '"$SELF" work a; true' | "$SELF" work pager`)
	c.settle()
	c.awaitWorkers("pager")
	c.touch("revoked")
	c.expect(lost(endedBy(syscall.SIGTERM)), "pager")
	c.expectLines("pager.signals")
}

// The chain shares the caller's group, which we may not kill as a whole.
func TestForkChainOnATerminal(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	r := onTerminal(prepare(t, options{}, "sh", "-c", inSession+`"$SELF" work daemon & `+forkChain))
	r.awaitWorkers("daemon", "chain")
	r.awaitLines("notices", 1)
	r.touch("gone")
	r.expect(Result{Lost: true})
}

func TestBothKilledOnATerminal(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	c := atPrompt(t, options{}, `$RUN "$SELF" work a; sleep 1`)
	c.settle()
	wrapper, guardian := c.pids()
	send(syscall.SIGSTOP, wrapper)
	send(syscall.SIGKILL, guardian, wrapper)
	c.awaitNoWorkers()
}
