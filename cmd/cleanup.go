package cmd

import (
	"context"
	"io"
	"net/url"
	"os"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// A cleanup is all that the guardian needs to release for a run that has died.
// It is written as a URL query, which unlike JSON keeps every byte.
const cleanupName, cleanupToken = "name", "token"

func encodeCleanup(settings *config.Config, name, token string) []byte {
	cleanup := url.Values(settings.Export())
	cleanup.Set(cleanupName, name)
	cleanup.Set(cleanupToken, token)
	return []byte(cleanup.Encode())
}

// RunCleanup releases the lock of a run that has died, once its job is gone.
// Should that fail, the lease lapses, and nobody is left to tell.
func RunCleanup(text []byte, started bool) {
	// Whoever reads the dead run's output must not have to wait for us.
	os.Stdout.Close()
	os.Stderr.Close()
	cleanup, err := url.ParseQuery(string(text))
	if err != nil {
		return
	}
	settings, err := config.Import(cleanup)
	if err != nil {
		return
	}
	if s, err := openSession(&ui.Console{Stderr: io.Discard}, settings); err == nil {
		_ = s.locks.Abandon(context.Background(), cleanup.Get(cleanupName), cleanup.Get(cleanupToken), lock.Outcome{Unstarted: !started, Stopped: true})
		s.locks.Close()
	}
}
