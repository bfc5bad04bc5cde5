package cmd

import (
	"errors"
	"maps"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const forever = time.Duration(math.MaxInt64)

// request is what run and acquire have in common: how to ask for a lock.
type request struct {
	lock.Options
	step      string // the id under which to attach to the lock that Token holds, in place of taking it
	busyExit  int
	quietBusy bool // the exit code alone says that the lock is busy
}

func (r *request) addFlags(cmd *cobra.Command) {
	r.busyExit = exitBusy
	groupWaiting.add(cmd, func(flags *pflag.FlagSet) {
		flags.VarP(&parsed[time.Duration]{to: &r.MaxWait, kind: "duration", parse: parseWait}, "wait", "w", "queue for the lock for up to `D`, or \"forever\"")
		flags.VarP(numberValue(&r.busyExit, 0, 255), "busy-exit", "E", "exit with `N` when the lock is busy")
		flags.Var(numberValue(&r.Priority, -lock.MaxPriority, lock.MaxPriority), "priority", "wait ahead of those with a lower `N`")
		flags.BoolVar(&r.Supersede, "supersede", false, "send away earlier waiters that also passed this")
	})
	groupLock.add(cmd, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&r.Shared, "shared", "s", false, "share the lock with other --shared holders")
		flags.Var(numberValue(&r.Limit, 1, unbounded), "limit", "allow `N` holders, each with a slot from 1 to N")
		flags.Var(&parsed[[]string]{to: &r.Slots, kind: "strings", parse: parseSlots}, "slots", "a pool with these `NAMES`, such as eu,us,perf")
		flags.StringVar(&r.Reason, "reason", "", "`TEXT` that inspect and history show")
		flags.Var(&parsed[map[string]string]{to: &r.Labels, kind: "stringArray", parse: r.withLabel}, "label", "`KEY=VALUE` that inspect shows; may be repeated")
		flags.StringVar((*string)(&r.Compat), "compat", "", "`KIND` of SETNX/GETSET lock: deadline-ms or deadline-s")
	})
}

func parseWait(text string) (time.Duration, error) {
	if text == "forever" {
		return forever, nil
	}
	d, err := duration.Parse(text)
	if err != nil {
		return 0, errors.New(err.Error() + `, or "forever"`)
	}
	return d, nil
}

func parseSlots(text string) (names []string, _ error) {
	for name := range strings.SplitSeq(text, ",") {
		names = append(names, strings.TrimSpace(name))
	}
	return names, nil
}

func (r *request) withLabel(text string) (map[string]string, error) {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return nil, errors.New("must be KEY=VALUE")
	}
	labels := map[string]string{}
	maps.Copy(labels, r.Labels)
	labels[key] = value
	return labels, nil
}

// complete checks the request, and adds what the environment knows.
func (r *request) complete(name string) error {
	if err := r.Validate(name); err != nil {
		return err
	}
	r.Within = enclosingTokens()
	if url := ciJobURL(); url != "" {
		labelled := r.Options
		labelled.Labels = map[string]string{"ci": url}
		maps.Copy(labelled.Labels, r.Labels)
		if labelled.Validate(name) == nil { // our label must not push the user's over the limit
			r.Options = labelled
		}
	}
	return nil
}

// ciJobURL returns the page of the CI job that we are part of, or "".
func ciJobURL() string {
	switch {
	case os.Getenv("GITHUB_RUN_ID") != "":
		return os.ExpandEnv("$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID")
	case os.Getenv("GITLAB_CI") != "":
		return os.Getenv("CI_JOB_URL")
	case os.Getenv("JENKINS_URL") != "":
		return os.Getenv("BUILD_URL")
	}
	return ""
}
