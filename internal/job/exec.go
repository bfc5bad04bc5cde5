package job

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const defaultPath = "/bin:/usr/bin"

// spawn starts a program by the rules of execvp(3). Package os/exec has its own:
// it refuses relative PATH entries, and scripts with no #! line.
func spawn(args, env []string, sys *syscall.SysProcAttr) (pid int, failure syscall.Errno) {
	attr := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: sys}
	if args[0] == "" || strings.Contains(args[0], "/") {
		return spawnFile(args[0], args, attr)
	}
	failure = syscall.ENOENT
	for dir := range strings.SplitSeq(searchPath(env), ":") {
		if dir == "" {
			dir = "."
		}
		file := dir + "/" + args[0]
		if unix.Access(file, unix.F_OK) != nil { // far cheaper than a fork
			continue
		}
		switch pid, errno := spawnFile(file, args, attr); errno {
		case syscall.EACCES:
			failure = errno
		case syscall.ENOENT:
		default:
			return pid, errno
		}
	}
	return 0, failure
}

func spawnFile(file string, args []string, attr *syscall.ProcAttr) (pid int, failure syscall.Errno) {
	pid, err := syscall.ForkExec(file, args, attr)
	if errors.Is(err, syscall.ENOEXEC) {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", "--", file}, args[1:]...), attr)
	}
	if err != nil && !errors.As(err, &failure) {
		failure = syscall.EINVAL
	}
	return pid, failure
}

func searchPath(env []string) string {
	for _, entry := range env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			return path
		}
	}
	return defaultPath
}

func execError(program string, errno syscall.Errno) error {
	if errno == syscall.ENOENT {
		return fmt.Errorf("%q: %w", program, ErrNotFound)
	}
	return fmt.Errorf("%q: %w: %w", program, ErrCannotExecute, errno)
}

// dropPipes swaps this process's inherited pipes and sockets for /dev/null, so
// that the far end notices when the job closes them. Files stay open: closing
// one would drop the fcntl locks on it.
func dropPipes(except ...int) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(null)
	entries, _ := os.ReadDir(descriptorDir)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err == nil && !slices.Contains(except, fd) && isInheritedPipe(fd) {
			_ = unix.Dup2(null, fd)
		}
	}
}

func isInheritedPipe(fd int) bool {
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 || unix.Fstat(fd, &stat) != nil {
		return false
	}
	format := stat.Mode & unix.S_IFMT
	return format == unix.S_IFIFO || format == unix.S_IFSOCK
}
