//go:build !portable

package job

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	subreaper     = true
	descriptorDir = "/proc/self/fd"
	selfPath      = "/proc/self/exe" // the running binary, even if its file was replaced or deleted
)

func executable() (string, error) { return selfPath, nil }

// nameSelf gives top(1) the name that we were started under. It would show "exe".
func nameSelf() { _ = os.WriteFile("/proc/self/comm", []byte(os.Args[0]), 0) }

func becomeSubreaper() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("this kernel has no subreaper, so a job's processes could not be kept track of; "+
			"gVisor and qemu-user may lack it (PR_SET_CHILD_SUBREAPER: %w)", err)
	}
	return nil
}

// procIsOurs reports whether the pids in /proc mean the same to us.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

var errNoProc = errors.New("/proc is not mounted, or belongs to another PID namespace")

// children yields our children, the youngest first, if the kernel lists them.
func children(yield func(pid int) bool) {
	if procIsOurs() {
		yieldChildren(os.Getpid(), yield)
	}
}

func yieldChildren(parent int, yield func(pid int) bool) {
	dir := "/proc/" + strconv.Itoa(parent) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		list, _ := os.ReadFile(dir + thread.Name() + "/children")
		for _, field := range slices.Backward(strings.Fields(string(list))) {
			if pid, err := strconv.Atoi(field); err == nil && !yield(pid) {
				return
			}
		}
	}
}

func processes() ([]process, error) {
	if !procIsOurs() {
		return nil, errNoProc
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	var all []process
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := lookUp(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all, err
}

// processesUnder lists at least the roots, which map pids to start times, and their
// descendants. If the kernel lists children, the cost does not grow with the host's load.
func processesUnder(roots map[int]int64) (found []process, err error) {
	if unix.Access("/proc/thread-self/children", unix.R_OK) != nil {
		return processes()
	}
	listed := map[int]bool{}
	var visit func(pid, parent int)
	visit = func(pid, parent int) {
		if listed[pid] {
			return
		}
		listed[pid] = true
		p, ok := lookUp(pid)
		if !ok {
			if errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
				return
			}
			// The mount option hidepid hides a process that became another user's.
			p = process{Process: Process{pid, roots[pid]}, parent: parent, name: "hidden"}
		}
		found = append(found, p)
		yieldChildren(pid, func(child int) bool {
			visit(child, pid)
			return true
		})
	}
	for pid := range roots {
		visit(pid, 0)
	}
	return found, nil
}

// lookUp reads /proc/PID/stat, which proc_pid_stat(5) describes.
func lookUp(pid int) (p process, ok bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return p, false
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, err := unix.Read(fd, buf[:])
	if err != nil {
		return p, false
	}
	// Count from the end of the program's name, which may hold any character.
	const state, parent, group, threads, start = 0, 1, 2, 17, 19
	nameStart, nameEnd := bytes.IndexByte(buf[:n], '(')+1, bytes.LastIndexByte(buf[:n], ')')
	fields := strings.Fields(string(buf[nameEnd+1 : n]))
	if len(fields) <= start || nameEnd < nameStart {
		return p, false
	}
	p.PID, p.name = pid, string(buf[nameStart:nameEnd])
	p.Start, _ = strconv.ParseInt(fields[start], 10, 64)
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.zombie = fields[state] == "Z" && fields[threads] == "1" // Z alone is only the first thread
	return p, true
}
