//go:build !portable

package job

import (
	"bytes"
	"errors"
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

func becomeSubreaper() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// procIsOurs reports whether the pids in /proc mean the same to us.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

// children yields our children, the youngest first, if the kernel lists them.
func children(yield func(pid int) bool) {
	if !procIsOurs() {
		return
	}
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		list, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/children")
		for _, field := range slices.Backward(strings.Fields(string(list))) {
			if pid, err := strconv.Atoi(field); err == nil && !yield(pid) {
				return
			}
		}
	}
}

func processes() ([]process, error) {
	if !procIsOurs() {
		return nil, errors.New("/proc belongs to another PID namespace")
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	var all []process
	buf := make([]byte, 1024)
	for _, name := range names {
		if p, ok := readStat(name, buf); ok {
			all = append(all, p)
		}
	}
	return all, err
}

// readStat reads /proc/NAME/stat, which proc_pid_stat(5) describes.
func readStat(name string, buf []byte) (p process, ok bool) {
	pid, err := strconv.Atoi(name)
	if err != nil {
		return p, false
	}
	fd, err := unix.Open("/proc/"+name+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return p, false
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	if err != nil {
		return p, false
	}
	// Count from the end of the program's name, which may hold any character.
	const state, parent, group, threads = 0, 1, 2, 17
	fields := strings.Fields(string(buf[bytes.LastIndexByte(buf[:n], ')')+1 : n]))
	if len(fields) <= threads {
		return p, false
	}
	p.pid = pid
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.zombie = fields[state] == "Z" && fields[threads] == "1" // Z alone is only the first thread
	return p, true
}
