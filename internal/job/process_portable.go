//go:build !linux || portable

package job

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

const (
	subreaper     = false
	descriptorDir = "/dev/fd"
)

func executable() (string, error) { return os.Executable() }

func nameSelf() {}

func becomeSubreaper() error { return nil }

// children yields none: here, killing a parent first would hide its children.
func children(func(pid int) bool) {}

func processes() ([]process, error) { return runPS("-A") }

func processesUnder(map[int]int64) ([]process, error) { return processes() }

func lookUp(pid int) (p process, ok bool) {
	if pid <= 0 {
		return p, false
	}
	found, _ := runPS("-p", strconv.Itoa(pid))
	if len(found) != 1 {
		return p, false
	}
	return found[0], true
}

// runPS leaves out start times: those of ps(1) can move when the clock is set.
func runPS(selection ...string) ([]process, error) {
	ps := exec.Command("/bin/ps", append(selection, "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=", "-o", "ucomm=")...)
	ps.Env = []string{} // variables can change its output
	out, err := ps.Output()
	if err != nil {
		return nil, err
	}
	var all []process
	for line := range strings.Lines(string(out)) {
		var p process
		var state string
		if _, err := fmt.Sscan(line, &p.PID, &p.parent, &p.group, &state); err != nil {
			return nil, fmt.Errorf("read the output of ps: %w", err)
		}
		p.zombie, p.name = state[0] == 'Z', strings.Join(strings.Fields(line)[4:], " ")
		all = append(all, p)
	}
	return all, nil
}
