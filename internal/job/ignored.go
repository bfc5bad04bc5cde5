//go:build (amd64 || arm64) && !go1.27

package job

import "syscall"

// startingHandlers is the runtime's table of the handlers that it replaced at start-up. Nothing
// else remembers them, so ignored.s names it. That is private to the runtime: raise the
// version in these files' build lines once TestSameAsWithoutWrapper passes on a newer Go.
var startingHandlers *[32]uintptr

func ignoredAtStart(sig syscall.Signal) bool {
	const ignore = 1 // SIG_IGN
	return startingHandlers[sig] == ignore
}
