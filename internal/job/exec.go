package job

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const defaultPath = "/bin:/usr/bin"

// A refusal says why a program does not start. The zero value says that it does.
type refusal struct {
	errno syscall.Errno
	cause error // set if the fault is with a script's interpreter
	final bool  // the search ends here, whatever errno is
}

func (r refusal) errorFor(program string) error {
	var err error
	switch r.errno {
	case 0:
		return nil
	case syscall.ENOENT:
		err = fmt.Errorf("%q: %w", program, ErrNotFound)
	default:
		err = fmt.Errorf("%q: %w: %w", program, ErrCannotExecute, r.errno)
	}
	if r.cause != nil {
		return fmt.Errorf("%w: %w", err, r.cause)
	}
	return err
}

// search tries each file that program may mean, by the rules of execvp(3).
func search(program string, env []string, try func(file string) refusal) refusal {
	if program == "" || strings.Contains(program, "/") {
		return try(program)
	}
	failure := refusal{errno: syscall.ENOENT}
	path, _ := searchPath(env)
	for dir := range strings.SplitSeq(path, ":") {
		file := cmp.Or(dir, ".") + "/" + program
		if unix.Access(file, unix.F_OK) != nil { // far cheaper than a fork
			continue
		}
		r := try(file)
		if r.final || r.errno != syscall.EACCES && r.errno != syscall.ENOENT {
			return r
		}
		if failure.errno != syscall.EACCES {
			failure = r
		}
	}
	return failure
}

// spawn starts a program as execvp(3) would. Package os/exec has other rules:
// it refuses relative PATH entries, and scripts with no #! line.
func spawn(args, env []string, sys *syscall.SysProcAttr) (pid int, failure syscall.Errno) {
	attr := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: sys}
	r := search(args[0], env, func(file string) (r refusal) {
		pid, r.errno = spawnFile(file, args, attr)
		return r
	})
	return pid, r.errno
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

func searchPath(env []string) (path string, isSet bool) {
	for _, entry := range env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			return path, true
		}
	}
	return defaultPath, false
}
