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
		Long: `Show each lock's holders, its queue, its last turn and the next, and the
commands that free a holder or take a waiter out of the queue. Nothing is
changed, so a read-only user will do.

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
	if info.LastTurn != nil {
		out.add("last turn", "%s", describeTurn(*info.LastTurn, info.Now))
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
		out = append(out, "")
		s.addWaiter(&out, info, i+1, w)
	}
	return out
}

func (s *session) addWaiter(out *sheet, info lock.Info, place int, w lock.Request) {
	out.add("waiter "+strconv.Itoa(place), "%s for %s%s", w.Caller, duration.Format(info.Now.Sub(w.Since)), describePurpose(w.Caller))
	if w.Priority != 0 {
		out.add("priority", "%d", w.Priority)
	}
	if w.Supersede {
		out.add("supersede", "a later caller with --supersede sends it away")
	}
	addBehind(out, w)
	out.add("to remove", "%s", s.suggest("release", info.Name, "--token", w.Token))
}

func addBehind(out *sheet, r lock.Request) {
	if r.Behind > 0 {
		out.add("behind it", "%d more waiting in the same process", r.Behind)
	}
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
	out.add("renewed", "%s%s", relative(h.Renewed, info.Now), describeRenewer(h))
	out.add("expires", "%s", moment(h.Expires, info.Now))
	out.add("token", "%s", h.Token)
	if h.Fence != 0 {
		out.add("fence", "%d", h.Fence)
	}
	if h.SlotName != "" {
		out.add("slot", "%s (%d of %d)", h.SlotName, h.Slot, h.Limit)
	} else if h.Slot != 0 {
		out.add("slot", "%d of %d", h.Slot, h.Limit)
	}
	addBehind(out, h.Request)
	if h.Survivors == nil {
		out.add("to free", "%s", s.suggest("release", info.Name, "--force", "--token", h.Token))
		return
	}
	// Force cannot help: the lock is renewed for as long as a survivor lives.
	out.add("survivors", "%s", describeSurvivors(h))
	if len(h.Survivors) == 0 {
		out.add("to free", "end what is left of the job on %s; the lock then frees itself", h.Host)
	} else {
		out.add("to free", "on %s, run: sudo kill -KILL %s", h.Host, joinPIDs(h.Survivors))
	}
}

// describeRenewer says what keeps a lock from acquire alive.
func describeRenewer(h lock.Holder) string {
	switch {
	case h.Keeper:
		return ", by the keeper of acquire --while"
	case h.Attached:
		return ", by an attached step"
	case h.Detached:
		return ", and only by rlock extend or an attached step"
	}
	return ""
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
