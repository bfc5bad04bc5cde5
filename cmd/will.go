package cmd

import (
	"context"
	"io"
	"net/url"
	"os"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// A will is all that the guardian needs to release for a run that has died.
// It is written as a URL query, which unlike JSON keeps every byte.
const willName, willToken = "name", "token"

func writeWill(settings choices, name, token string) []byte {
	will := url.Values{willName: {name}, willToken: {token}}
	for key, choice := range settings {
		will[key] = choice.values
	}
	return []byte(will.Encode())
}

// CarryOutWill releases the lock of a run that has died, once its job is gone.
// Should that fail, the lease lapses, and nobody is left to tell.
func CarryOutWill(text []byte, started bool) {
	// Whoever reads the dead run's output must not have to wait for us.
	os.Stdout.Close()
	os.Stderr.Close()
	will, err := url.ParseQuery(string(text))
	if err != nil {
		return
	}
	settings := choices{}
	for key, values := range will {
		settings[key] = choice{values: values}
	}
	if s, err := openSession(&console{stderr: io.Discard}, settings); err == nil {
		_ = s.locks.Abandon(context.Background(), will.Get(willName), will.Get(willToken), lock.Outcome{Unstarted: !started, Stopped: true})
		s.locks.Close()
	}
}
