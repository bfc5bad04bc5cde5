package e2e

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// A console is a scene whose holder is an interactive bash on a pseudo-terminal.
type console struct {
	*scene
	keyboard *os.File
}

func newConsole(t *testing.T) console {
	s := newScene(t)
	keyboard, tty, err := pty.Open()
	check(err)
	defer tty.Close()
	check(pty.Setsize(tty, &pty.Winsize{Rows: 24, Cols: 200}))
	screen := must(os.Create(s.path("screen")))
	go func() {
		defer screen.Close()
		_, _ = io.Copy(screen, keyboard)
	}()

	bash := s.command("bash", "--norc", "--noediting", "-i")
	bash.Env = append(bash.Env, "TERM=xterm", "HISTFILE=", "LESSHISTFILE=-", "STUBBORN="+stubborn)
	bash.Stdin, bash.Stdout, bash.Stderr, bash.SysProcAttr.Setctty = tty, tty, tty, true
	s.holder = s.own(start(bash))
	s.holder.stderr = screen.Name()
	t.Cleanup(func() { keyboard.Close() })
	return console{s, keyboard}
}

const ctrlC, ctrlZ = "\x03", "\x1a"

func (c console) press(keys string) { must(c.keyboard.WriteString(keys)) }

// hold types a command line that starts the holder, and queues the rival.
func (c console) hold(line string) {
	c.Helper()
	c.press(line + "\n")
	c.awaitWork("old")
	c.queueRival()
}

func (c console) suspend() {
	c.Helper()
	c.press(ctrlZ + "echo >prompt\n")
	c.expectFile("prompt", "\n")
}

func TestJobReadsTheTerminal(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.press(`rlock run job -- sh -c 'echo >ready; read a; read b </dev/tty; echo $a $b >got'; echo $? >status` + "\n")
	c.expectFile("ready", "\n")
	c.press("one\ntwo\n")
	c.expectFile("got", "one two\n")
	c.expectFile("status", "0\n")
}

func TestCtrlCStopsTheJobAndTheCallingScript(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.hold(`bash -c 'rlock run job --ttl 1h --grace 300ms -- sh -c "$STUBBORN"; echo carried-on' >>log`)
	c.press(ctrlC + "echo $? >status\n")
	c.expectFile("status", "130\n")
	c.expectTakeover()
}

func TestCtrlZAndFg(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.hold(`rlock run job --ttl 1h -- sh -c "$STUBBORN" >>log`)
	c.suspend()
	c.press("fg; echo $? >status\n")
	c.awaitWork("old")
	c.expectTurns("old")
	c.holder.finish()
	c.expectFile("status", "0\n")
	c.expectTakeover()
}

func TestJobSuspendedPastItsLeaseNeverRunsAgain(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	c.hold(`rlock run job ` + shortLease + ` -- sh -c "$STUBBORN" >>log`)
	c.suspend()
	c.expectTakeover()
	c.press("fg; echo $? >status\n")
	c.expectFile("status", "76\n")
	c.expectTakeover()
	c.succeed(c.rival)
}

func TestPagerHasTheKeyboardWhileTheJobRuns(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	shows := func(text string) {
		c.await(text+" on the screen", func() bool { return strings.Contains(c.holder.said(), text) })
	}
	c.hold(`rlock run job --ttl 1h -- sh -c 'seq -f line%g 100; worker old >>log' | less; echo ${PIPESTATUS[@]} >status`)
	shows("line23")
	c.press(" ")
	shows("line46")
	c.press("q")
	c.awaitWork("old")
	c.holder.finish()
	c.expectFile("status", "0 0\n")
	c.expectTakeover()
}
