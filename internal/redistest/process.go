package redistest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
)

const loopback = "127.0.0.1"

// reservePort picks a port that stays ours while its server is down. Outgoing
// connections take higher ones, and other test binaries see that we hold the UDP
// port of the same number. The range leaves room for Cluster buses, 10000 above.
func reservePort(t T) (port int) {
	t.Helper()
	Eventually(t, "a free port", func() bool {
		port = 12000 + rand.IntN(10000)
		claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(loopback), Port: port})
		if err == nil {
			t.Cleanup(func() { claim.Close() })
		}
		return err == nil
	})
	return port
}

// tethered runs its arguments beside a watcher, which kills the process group when
// the pipe on descriptor 3 closes: that is, however the test binary ends.
const tethered = `trap '' HUP; (read _ <&3; kill -KILL 0) & exec "$@" 3<&-`

var readyLine = regexp.MustCompile(`(?i)ready to accept connections|\+monitor `)

// A process is one life of a server.
type process struct {
	*os.Process
	tether *os.File
}

// spawn starts a server in dir and waits until it listens. An error quotes its log.
func spawn(t T, dir string, args []string) (*process, error) {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("RLOCK_TEST_SERVER"), "redis-server"))
	if err != nil {
		return nil, fmt.Errorf("%w; `make test` installs a server", err)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	watched, tether, err := os.Pipe()
	must(t, err)
	defer watched.Close()

	cmd := exec.Command("/bin/sh", append([]string{"-c", tethered, "sh", program}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.ExtraFiles = []*os.File{watched}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())

	var exited int
	var output []byte
	Eventually(t, "the server to start", func() bool {
		exited, _ = syscall.Wait4(cmd.Process.Pid, nil, syscall.WNOHANG, nil)
		output, _ = os.ReadFile(log.Name())
		return exited > 0 || readyLine.Match(output)
	})
	if exited > 0 {
		tether.Close()
		return nil, fmt.Errorf("%s exited:\n%s", program, output)
	}
	return &process{cmd.Process, tether}, nil
}

func (p *process) kill() {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
	_, _ = p.Wait()
	p.tether.Close()
}
