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

// A kinship says how surely an event is of the acquire that a release belongs to.
type kinship int

const (
	unrelated  kinship = iota
	sameScript         // but with a token file of another name, as after a typo
	refused            // this script asked with a file of this name, and did not get the lock
	sameName           // this script took the lock with a file of this name
)

// kinship also returns the path of the event's token file.
func (o origin) kinship(e lock.Event) (_ kinship, path string) {
	stored, _ := url.ParseQuery(e.Origin) // anything else matches nothing
	path = stored.Get("path")
	if e.Caller == nil || path == "" || stored.Get("job") != o.ciJob {
		return unrelated, path
	}
	host, _ := os.Hostname()
	shell := slices.Index(o.shells, stored.Get("shell"))
	// A lock that was lost with this very file may be an earlier job's, so only a held one is known by its path.
	sameFile := path == o.path && e.Kind == lock.EventHolding
	named := filepath.Base(path) == filepath.Base(o.path)
	switch {
	case o.ciJob == "" && (e.Host != host || shell < 0 && !sameFile):
	case named && e.Count > 0:
		return refused, path
	case named:
		return sameName, path
	case e.Count == 0 && (o.ciJob != "" || shell == 0): // a shell further up may run many scripts
		return sameScript, path
	}
	return unrelated, path
}

// lastGrant finds the latest event that is most surely this script's, and its token file. The path is "" if the script had no grant.
func (o origin) lastGrant(events []lock.Event) (grant lock.Event, path string) {
	closest := unrelated
	for _, e := range slices.Backward(events) {
		if k, its := o.kinship(e); k > closest {
			closest, grant, path = k, e, its
		}
	}
	if closest == refused {
		return lock.Event{}, ""
	}
	return grant, path
}

// checkMislaid returns an error if this script took the lock with a token file that is not where it now looks.
func (s *session) checkMislaid(ctx context.Context, name string, file tokenFile) error {
	events, err := lookBeforeRelease(ctx, s, s.locks.History, name)
	if err != nil && fault.CauseOf(err) != fault.Denied {
		return err
	}
	ours := originOf(file)
	switch e, path := ours.lastGrant(events); {
	case path == "", e.Kind == lock.EventReleased, e.Kind == lock.EventRun, e.Told:
		return nil
	case e.Kind != lock.EventHolding:
		return ui.Problemf(lock.ErrNotHeld, "lock %q was lost while this script had it, and there is no token in %s", name, ours.path)
	case path != ours.path:
		return ui.Usagef("lock %q is still held: its token file is %s, not %s", name, path, ours.path).
			Hint("free it with: %s", s.suggest("release", name, "--token-file", path))
	default:
		return ui.Usagef("lock %q is still held, but its token file %s is gone", name, path).
			Hint("this shows the command that frees it: %s", s.suggest("inspect", name))
	}
}
