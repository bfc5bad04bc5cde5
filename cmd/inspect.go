package cmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func newInspect(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "inspect NAME... [flags]",
		Short:      "Show who holds a lock, since when, and who waits",
		SuggestFor: []string{"show", "info", "who", "describe", "check", "holder"},
		Long: `Show each lock's holders, its queue, when a --once-per job is next due, and the
command that frees each holder. Nothing is changed, so a read-only user will do.

With -q nothing is printed: the exit code is 0 if every lock named is held, by
rlock or by another client, and 1 if one is free.`,
		Example: `  rlock inspect deploy
  rlock inspect deploy --json | jq -r '.holders[].host'
  rlock inspect -q deploy && echo "a deploy is under way"`,
		Args:              arguments(1, unbounded, "one or more lock names"),
		ValidArgsFunction: a.completeNames,
		RunE:              a.inSession(inspect),
	}
	a.addJSONFlag(cmd)
	return cmd
}

func inspect(ctx context.Context, s *session, names []string) error {
	var answer exit
	for i, name := range names {
		info, err := s.locks.Inspect(ctx, name)
		if err != nil {
			return err
		}
		s.Stepf("read %q", name)
		switch {
		case s.Quiet && info.State == lock.StateFree:
			answer.code = exitNo
		case s.Quiet:
		case s.JSON:
			err = ui.PrintJSON(s.Console, info)
		case i > 0:
			err = s.Print(append([]string{""}, s.describeLock(info)...)...)
		default:
			err = s.Print(s.describeLock(info)...)
		}
		if err != nil {
			return err
		}
	}
	return answer
}

// sheet is lines of labelled facts.
type sheet []string

func (s *sheet) add(label, format string, args ...any) {
	*s = append(*s, fmt.Sprintf("  %-9s %s", label, fmt.Sprintf(format, args...)))
}

func (s *session) describeLock(info lock.Info) sheet {
	out := sheet{info.Name + ": " + describeState(info)}
	if prefix := s.settings.Prefix.Value; prefix != "" {
		out.add("redis key", "%s", prefix+info.Name)
	}
	if !info.NextDue.IsZero() {
		out.add("next due", "%s", moment(info.NextDue, info.Now))
	}
	if info.Foreign != nil {
		s.addForeign(&out, info)
	}
	for i, h := range info.Holders {
		if i > 0 || info.Foreign != nil {
			out = append(out, "")
		}
		s.addHolder(&out, info, h)
	}
	for i, w := range info.Waiters {
		if i == 0 {
			out = append(out, "")
		}
		out.add("waiter "+strconv.Itoa(i+1), "%s for %s%s", w.Caller, duration.Format(info.Now.Sub(w.Since)), describePurpose(w.Caller))
	}
	return out
}

func (s *session) addHolder(out *sheet, info lock.Info, h lock.Holder) {
	out.add("holder", "%s", h.Caller)
	if h.Revoked {
		out.add("status", "revoked, and stopping its job")
	}
	if h.Reason != "" {
		out.add("reason", "%s", h.Reason)
	}
	for _, label := range sortedLabels(h.Caller) {
		out.add("label", "%s", label)
	}
	out.add("since", "%s", moment(h.Since, info.Now))
	if h.Detached {
		out.add("renewed", "%s, and only by rlock extend", relative(h.Renewed, info.Now))
	} else {
		out.add("renewed", "%s", relative(h.Renewed, info.Now))
	}
	out.add("expires", "%s", moment(h.Expires, info.Now))
	out.add("token", "%s", h.Token)
	if h.Fence != 0 {
		out.add("fence", "%d", h.Fence)
	}
	if h.Slot != 0 {
		out.add("slot", "%d of %d", h.Slot, h.Limit)
	}
	out.add("to free", "%s", s.suggest("release", info.Name, "--force", "--token", h.Token))
}

func (s *session) addForeign(out *sheet, info lock.Info) {
	key := info.Foreign
	out.add("key", "%s", describeForeign(info))
	if !key.Removable() {
		return
	}
	out.add("value", "%s", key.Value)
	flags := []string{"--token", key.Value}
	if key.Type != "string" || key.Value == "" || strings.HasPrefix(key.Value, `"`) { // the value shown may not be the one stored
		flags = []string{"--force"}
	}
	out.add("to free", "%s", s.suggest("release", info.Name, flags...))
}
