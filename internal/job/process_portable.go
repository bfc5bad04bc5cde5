//go:build !linux || portable

package job

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const (
	subreaper     = false
	descriptorDir = "/dev/fd"
)

func executable() (string, error) { return os.Executable() }

func becomeSubreaper() error { return nil }

// children yields none: here, killing a parent first would hide its children.
func children(func(pid int) bool) {}

func processes() ([]process, error) {
	ps := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=")
	ps.Env = []string{} // variables can change its output
	out, err := ps.Output()
	if err != nil {
		return nil, err
	}
	var all []process
	for line := range strings.Lines(string(out)) {
		var p process
		var state string
		if _, err := fmt.Sscan(line, &p.pid, &p.parent, &p.group, &state); err != nil {
			return nil, fmt.Errorf("read the output of ps: %w", err)
		}
		p.zombie = state[0] == 'Z'
		all = append(all, p)
	}
	return all, nil
}
