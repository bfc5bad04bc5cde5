//go:build !(amd64 || arm64) || go1.27

package job

import (
	"os/signal"
	"syscall"
)

// ignoredAtStart can only go by INT, which a shell ignores together with QUIT for `command &`.
func ignoredAtStart(sig syscall.Signal) bool {
	return sig == syscall.SIGQUIT && signal.Ignored(syscall.SIGINT)
}
