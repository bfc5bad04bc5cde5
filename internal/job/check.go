package job

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Check returns the error that Run would, if it can tell without forking that the
// command cannot start. In doubt it returns nil.
func Check(args, env []string) error {
	if len(args) == 0 {
		return ErrNotFound
	}
	return predict(args[0], env, 0).errorFor(args[0])
}

// execError is the error for a program that spawn could not start. The kernel
// gives only a number, which for a script may be about its interpreter.
func execError(program string, env []string, errno syscall.Errno) error {
	if r := predict(program, env, 0); r.errno == errno {
		return r.errorFor(program)
	}
	return refusal{errno: errno}.errorFor(program)
}

// predict tells what spawn would make of program. Depth counts the #! lines that led to it.
func predict(program string, env []string, depth int) refusal {
	return search(program, env, func(file string) refusal { return predictFile(file, env, depth) })
}

func predictFile(file string, env []string, depth int) refusal {
	const maxDepth = 4
	if errno := checkExecutable(file); errno != 0 || depth == maxDepth {
		return refusal{errno: errno}
	}
	interpreter, argument := readShebang(file)
	if interpreter == "" {
		return refusal{}
	}
	r := predictFile(interpreter, env, depth+1)
	if r.errno == 0 && isEnvLookup(interpreter, argument, env) {
		interpreter, r = argument, predict(argument, env, depth+1)
		r.final = true // env itself starts, so spawn would search no further
	}
	switch {
	case r.errno == 0:
	case strings.HasSuffix(interpreter, "\r"):
		r.cause = fmt.Errorf("%w %q: the script has Windows (CRLF) line endings", ErrBadInterpreter, interpreter)
	default:
		r.cause = fmt.Errorf("%w %q in its #! line", ErrBadInterpreter, interpreter)
	}
	return r
}

func checkExecutable(file string) syscall.Errno {
	var stat unix.Stat_t
	switch errno, _ := errors.AsType[syscall.Errno](unix.Stat(file, &stat)); errno {
	case 0:
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ELOOP, unix.ENAMETOOLONG:
		return errno
	default:
		return 0
	}
	// Both tests must agree. The first ignores our capabilities, and on an old kernel
	// the second ignores ACLs. On Linux they also refuse a file on a noexec mount.
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || errors.Is(unix.Access(file, unix.X_OK), unix.EACCES) &&
		errors.Is(unix.Faccessat(unix.AT_FDCWD, file, unix.X_OK, unix.AT_EACCESS), unix.EACCES) {
		return unix.EACCES
	}
	return 0
}

// readShebang splits a file's #! line. It returns nothing for a line that kernels
// read in different ways: a long one, or one that holds a NUL or a comment.
func readShebang(file string) (interpreter, argument string) {
	f, err := os.Open(file)
	if err != nil {
		return "", ""
	}
	defer f.Close()
	const maxLine = 127
	head, err := io.ReadAll(io.LimitReader(f, maxLine))
	line, _, _ := bytes.Cut(head, []byte("\n"))
	text, isScript := strings.CutPrefix(string(line), "#!")
	if err != nil || !isScript || len(line) == maxLine || strings.ContainsAny(text, "\x00#") {
		return "", ""
	}
	text = strings.Trim(text, " \t")
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return text[:end], strings.TrimLeft(text[end:], " \t")
	}
	return text, ""
}

// isEnvLookup reports whether a #! line only has env(1) find one program in PATH.
func isEnvLookup(interpreter, argument string, env []string) bool {
	_, hasPath := searchPath(env) // without one, each env has a default of its own
	return hasPath && (interpreter == "/usr/bin/env" || interpreter == "/bin/env") &&
		argument != "" && argument[0] != '-' && !strings.ContainsAny(argument, " \t=")
}
