package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A site is where processes run, and how they find their server.
type site struct {
	dir    string
	stdout *os.File // one for all, so that it has their lines in the order of writing
	env    []string
}

func (s site) via(url string) site {
	s.env = append(slices.Clone(s.env), "RLOCK_REDIS="+url)
	return s
}

func (s site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.Env = append([]string{"PATH=" + binDir + ":" + os.Getenv("PATH"), "RLOCK_CONFIG=" + os.DevNull}, s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL} // off the terminal, if we have one
	return cmd
}

func (s site) rlock(args ...string) *exec.Cmd {
	return s.command(filepath.Join(binDir, "rlock"), args...)
}

// run starts a shell script under a lock.
func (s site) run(name, script string, flags ...string) *process {
	return s.launch(s.rlock(slices.Concat([]string{"run", name}, flags, []string{"--", "sh", "-c", script})...))
}

func (s site) launch(cmd *exec.Cmd) *process {
	stderr := must(os.CreateTemp(s.dir, "stderr"))
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = s.stdout, stderr
	p := start(cmd)
	p.stderr = stderr.Name()
	return p
}

// A process has workers under it, which go on until finish is called.
type process struct {
	*exec.Cmd
	work   *os.File // the other end of the workers' descriptor 3
	stderr string   // a file
	exited chan struct{}
}

func start(cmd *exec.Cmd) *process {
	theirs, ours, err := os.Pipe()
	check(err)
	defer theirs.Close()
	cmd.ExtraFiles = []*os.File{theirs}
	check(cmd.Start())
	p := &process{Cmd: cmd, work: ours, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // wait tells
		close(p.exited)
	}()
	return p
}

func (p *process) finish() { p.work.Close() }

// workersGone reports whether all who could read descriptor 3 have died. It cannot follow finish.
func (p *process) workersGone() bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.work.Fd())}}, 0)
	return ready > 0
}

func (p *process) hasExited() bool { return isClosed(p.exited) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

const killed = 128 + int(syscall.SIGKILL)

// wait returns the exit code as a shell would.
func (p *process) wait() int {
	<-p.exited
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.ProcessState.ExitCode()
}

func (p *process) said() string { return read(p.stderr) }

// send reports whether all were still there to get the signal.
func send(sig syscall.Signal, to ...*os.Process) bool {
	reached := true
	for _, p := range to {
		reached = p.Signal(sig) == nil && reached
	}
	return reached
}

// killTogether leaves neither the time to act on the other's death.
func killTogether(wrapper, guardian *os.Process) bool {
	return send(syscall.SIGSTOP, wrapper, guardian) && send(syscall.SIGKILL, guardian, wrapper)
}

// read returns "" for a file that is not there yet.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
