package cmd

import (
	"context"
	"io"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// A cleanup is all that another of our processes, a guardian or a keeper, needs to look after a lock.
type cleanup struct {
	names     []string
	options   lock.Options // the token, the TTL and the kind of lock
	step      string       // its id, if the run is attached
	tokenFile tokenFile
}

// encode writes a URL query, which unlike JSON keeps every byte. Its keys differ from those of the settings.
func (c cleanup) encode(settings *config.Config) []byte {
	values := url.Values(settings.Export())
	values["name"], values["slots"] = c.names, c.options.Slots
	values.Set("token", c.options.Token)
	values.Set("ttl", c.options.TTL.String())
	values.Set("limit", strconv.Itoa(c.options.Limit))
	values.Set("shared", strconv.FormatBool(c.options.Shared))
	values.Set("compat", string(c.options.Compat))
	values.Set("step", c.step)
	values.Set("token-file", string(c.tokenFile))
	return []byte(values.Encode())
}

// openCleanup is the reverse of encode. The session prints nothing.
func openCleanup(text []byte) (c cleanup, s *session, err error) {
	values, err := url.ParseQuery(string(text))
	if err != nil {
		return c, nil, err
	}
	c = cleanup{names: values["name"], step: values.Get("step"), tokenFile: tokenFile(values.Get("token-file"))}
	c.options = lock.Options{Token: values.Get("token"), Slots: values["slots"], Shared: values.Get("shared") == "true"}
	c.options.Compat = lock.Compat(values.Get("compat"))
	c.options.TTL, _ = time.ParseDuration(values.Get("ttl")) // encode wrote both
	c.options.Limit, _ = strconv.Atoi(values.Get("limit"))
	settings, err := config.Import(values)
	if err == nil {
		s, err = openSession(&ui.Console{Stderr: io.Discard}, settings)
	}
	return c, s, err
}

// RunCleanup releases the locks of a run that has died, once its job is gone.
// Should that fail, the leases lapse, and nobody is left to tell.
func RunCleanup(text []byte, started bool) {
	// Whoever reads the dead run's output must not have to wait for us.
	os.Stdout.Close()
	os.Stderr.Close()
	c, s, err := openCleanup(text)
	if err != nil {
		return
	}
	defer s.locks.Close()
	for _, name := range c.names {
		if c.step != "" {
			_ = s.locks.Detach(context.Background(), name, lock.Step{Token: c.options.Token, ID: c.step})
		} else {
			_ = s.locks.Abandon(context.Background(), name, c.options.Token, lock.Outcome{Unstarted: !started, Stopped: started})
		}
	}
}

// Cover keeps a job's locks held, until stop is called, for processes of the job that cannot be killed.
func Cover(text []byte, pids []int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var covers sync.WaitGroup
	c, s, err := openCleanup(text)
	if err != nil {
		return cancel
	}
	for _, name := range c.names {
		covers.Go(func() { _ = s.locks.Cover(ctx, name, c.options, pids) }) // it fails only for a request that is wrong
	}
	return func() {
		cancel()
		covers.Wait()
		s.locks.Close()
	}
}
