package cmd

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// An origin says where a token file is, and whose it is. It is stored with the lock. By it, a release that
// finds no file can tell a script that never got the lock from one that has mislaid the file.
type origin struct {
	path   string
	shells []string // the process that called acquire; for a release, all those above it
	ciJob  string
}

func originOf(file tokenFile) origin {
	path, err := filepath.Abs(string(file))
	if err != nil {
		path = string(file)
	}
	o := origin{path: path, ciJob: cmp.Or(os.Getenv("RUNNER_TRACKING_ID"), os.Getenv("CI_JOB_ID"))} // GitHub's, GitLab's
	for _, p := range job.Ancestors() {
		o.shells = append(o.shells, p.String())
	}
	return o
}

func (o origin) String() string {
	return url.Values{"path": {o.path}, "shell": o.shells[:min(len(o.shells), 1)], "job": {o.ciJob}}.Encode()
}

// owns returns the path of an event's token file, if the event is this script's.
func (o origin) owns(e lock.Event) (path string, ok bool) {
	stored, _ := url.ParseQuery(e.Origin) // anything else matches nothing
	path = stored.Get("path")
	host, _ := os.Hostname()
	if e.Caller == nil || e.Count > 0 || filepath.Base(path) != filepath.Base(o.path) || stored.Get("job") != o.ciJob {
		return path, false
	}
	// A lock that was lost with this very file may be an earlier job's, so only a held one is known by its path.
	sameFile := path == o.path && e.Kind == lock.EventHolding
	return path, o.ciJob != "" || e.Host == host && (sameFile || slices.Contains(o.shells, stored.Get("shell")))
}

// checkMislaid returns an error if this script took the lock with a token file that is not where it now looks.
func (s *session) checkMislaid(ctx context.Context, name string, file tokenFile) error {
	events, err := s.locks.History(ctx, name)
	if err != nil && fault.CauseOf(err) != fault.Denied {
		return err
	}
	ours := originOf(file)
	for _, e := range slices.Backward(events) {
		switch path, ok := ours.owns(e); {
		case !ok:
			continue
		case e.Kind == lock.EventHolding && path != ours.path:
			return ui.Usagef("lock %q is still held: its token file is %s, not %s", name, path, ours.path).
				Hint("give --token-file an absolute path: %s", s.suggest("release", name, "--token-file", path))
		case e.Kind == lock.EventHolding:
			return ui.Usagef("lock %q is still held, but its token file %s is gone", name, path).
				Hint("this shows the command that frees it: %s", s.suggest("inspect", name))
		case e.Kind != lock.EventReleased && !e.Told:
			return ui.Problemf(lock.ErrNotHeld, "lock %q was lost while this script had it, and there is no token in %s", name, ours.path)
		}
		return nil
	}
	return nil
}
