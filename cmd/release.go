package cmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/textfile"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

type releaseOptions struct {
	tokenOptions
	force, yes, ifHeld bool
	reason             string
}

// released is the JSON of release. Under --force it says what was taken away.
type released struct {
	Name     string        `json:"name"`
	Released bool          `json:"released"`
	Holders  []lock.Holder `json:"holders,omitempty"`
	Foreign  *lock.Foreign `json:"foreign,omitempty"`

	seenAt time.Time // when the holders were read, on Redis's clock
}

func newRelease(a *app) *cobra.Command {
	var o releaseOptions
	cmd := &cobra.Command{
		Use:        "release NAME (--token TOKEN | --token-file FILE | --force) [flags]",
		Short:      "Free a lock",
		SuggestFor: []string{"unlock", "free", "force", "break", "steal", "rm", "remove", "del", "delete", "clear", "kill"},
		Long: `Free the lock NAME. Exits 76 if the token holds nothing, as when the lock has
expired. A --token-file is removed if this lock has known its token. With no
such file there is nothing to release, and the exit code is 0, unless this
script did take the lock. A waiter's token takes it out of the queue.

Releasing the lock of a live run stops its job first, and waits for that, so
the next holder never overlaps with it. --force does so to all present holders,
or only to --token, and never to a successor. If a job has processes that cannot
be killed, the lock stays held, and the exit code is 75.

Another client's lock is freed by giving its value as --token, or by --force,
which shows the key and asks. A key that does not look like a lock is refused.`,
		Example: `  rlock release migrate --token "$token"
  rlock release staging --token-file "$PWD/staging.token"
  rlock release deploy --force --reason "hung on a dead mount"`,
		Args:              cobra.MatchAll(oneName(), o.check),
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveNoFileComp),
		RunE:              a.inSession(o.run),
	}
	o.addTokenFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.ifHeld, "if-held", false, "exit 0 also if the token holds nothing")
	flags.BoolVar(&o.force, "force", false, "take the lock from whoever holds it")
	flags.BoolVar(&o.yes, "yes", false, "do not ask before deleting another client's key")
	flags.StringVar(&o.reason, "reason", "", "`TEXT` for the holder and the history")
	a.addJSONFlag(cmd)
	return cmd
}

func (o *releaseOptions) check(*cobra.Command, []string) error {
	if o.token == "" && o.file == "" && !o.force {
		return ui.Usagef("release needs --token, --token-file or --force").
			Hint("rlock inspect NAME shows the holder, and the command that frees it")
	}
	return nil
}

func (o *releaseOptions) run(ctx context.Context, s *session, args []string) error {
	result := released{Name: args[0]}
	if err := (lock.Options{Reason: o.reason}).Validate(result.Name); err != nil {
		return err
	}
	token, err := o.readToken()
	switch {
	case err != nil:
		return err
	case token == "" && o.file != "":
		s.Stepf("there is no token in %s", o.file)
		err = s.checkMislaid(ctx, result.Name, o.file)
	case o.force:
		result, err = o.takeAway(ctx, s, result.Name, token)
	default:
		err = s.revoking(func() error { return s.locks.Release(ctx, result.Name, token, o.reason) })
		result.Released = err == nil
	}
	notHeld := errors.Is(err, lock.ErrNotHeld)
	if err != nil && !notHeld {
		return err
	}
	// With a mistyped name, the token may still own another lock.
	if err == nil || errors.Is(err, lock.ErrLapsed) {
		if err := o.file.remove(token); err != nil {
			s.Notef("cannot remove the token file %s: %v", o.file, textfile.WithoutPath(err))
		}
	} else if o.file != "" && token != "" {
		s.Notef("%s is kept, since lock %q does not know its token; remove it if the name is right", o.file, result.Name)
	}
	if err := result.report(s); err != nil {
		return err
	}
	if notHeld && !o.ifHeld {
		return s.explainNotHeld(ctx, result.Name, err)
	}
	return nil
}

// explainNotHeld adds how the lock stands now, if Redis will say.
func (s *session) explainNotHeld(ctx context.Context, name string, notHeld error) error {
	info, err := s.locks.Inspect(ctx, name)
	p := ui.Problemf(notHeld, "%v", notHeld)
	if err == nil {
		p = ui.Problemf(notHeld, "%v: %s", notHeld, describeHolding(info))
	}
	p = p.Hint("it may have expired or been forced; see: %s", s.suggest("history", name))
	if len(info.Holders) > 0 || info.Foreign != nil && info.Foreign.Removable() {
		p = p.Hint("to take it from its present holder: %s", s.suggest("release", name, "--force"))
	}
	return p
}

// revoking says why a release is taking its time, and what to do about a holder that cannot stop.
func (s *session) revoking(release func() error) error {
	err := s.patiently("still releasing", "a live holder must first stop its job, or run out of time", release)
	busy, ok := errors.AsType[*lock.BusyError](err)
	if !ok {
		return err
	}
	h := busy.Holder
	p := ui.Problemf(busy, "lock %q is still held: the job of %s has %s", busy.Name, h.Caller, describeSurvivors(*h))
	if len(h.Survivors) == 0 {
		return p.Hint("find and end them as root on %s; the lock then frees itself", h.Host)
	}
	return p.Hint("on %s, run: sudo kill -KILL %s", h.Host, joinPIDs(h.Survivors)).Hint("the lock then frees itself")
}

// lookBeforeRelease waits for a closed port to open. Looking alone gives up at once, but a release is worth the wait.
func lookBeforeRelease[T any](ctx context.Context, s *session, look func(context.Context, string) (T, error), name string) (T, error) {
	seen, err := look(ctx, name)
	if fault.IsDialError(err) {
		if err = s.patiently("still releasing", "", func() error { return s.locks.Ping(ctx) }); err == nil {
			return look(ctx, name)
		}
	}
	return seen, err
}

// takeAway frees the lock from the holders that it has now, or only from token if there is one.
func (o *releaseOptions) takeAway(ctx context.Context, s *session, name, token string) (released, error) {
	nothing := released{Name: name}
	seen, err := lookBeforeRelease(ctx, s, s.locks.Inspect, name)
	if err != nil {
		return nothing, err
	}
	if token != "" {
		seen.Holders = slices.DeleteFunc(seen.Holders, func(h lock.Holder) bool { return h.Token != token })
		if seen.Foreign != nil && !seen.Foreign.HasValue(token) {
			seen.Foreign = nil
		}
	}
	switch {
	case seen.Foreign != nil:
		if err := o.confirm(s, seen); err != nil {
			return nothing, err
		}
	case len(seen.Holders) == 0 && token != "":
		return nothing, ui.Problemf(lock.ErrNotHeld, "lock %q is not held with this token", name)
	case len(seen.Holders) == 0:
		s.Notef("lock %q is already free", name)
		return nothing, nil
	}
	if err := s.revoking(func() error { return s.locks.Force(ctx, seen, o.reason) }); err != nil {
		return nothing, err
	}
	return released{name, true, seen.Holders, seen.Foreign, seen.Now}, nil
}

// confirm asks before another client's key is deleted, since it may be an application's data.
func (o *releaseOptions) confirm(s *session, seen lock.Info) error {
	if !seen.Foreign.Removable() {
		return ui.Usagef("key %q is a %s that does not look like a lock, and may be an application's data", seen.Name, seen.Foreign.Type).
			Hint("rlock never deletes such a key; check the name and --prefix")
	}
	if o.yes {
		return nil
	}
	what := fmt.Sprintf("key %q is not rlock's: %s, value %s", seen.Name, describeForeign(seen), seen.Foreign.Value)
	if !ui.IsTerminal(s.Stdin) || !ui.IsTerminal(s.Stderr) {
		return ui.Usagef("%s", what).Hint("if it is a lock and its holder is gone, add --yes to delete it")
	}
	if !s.Confirm(what, "Its holder, if alive, will not be told. Delete it?") {
		return ui.Problemf(lock.ErrBusy, "key %q was left as it is", seen.Name)
	}
	return nil
}

func (r released) report(s *session) error {
	if r.Released {
		s.Stepf("released %q", r.Name)
	}
	if s.JSON {
		return ui.PrintJSON(s.Console, r)
	}
	var lines []string
	for _, h := range r.Holders {
		lines = append(lines, fmt.Sprintf("took %q from %s, who had it for %s", r.Name, h.Caller, duration.Format(r.seenAt.Sub(h.Since))))
	}
	if r.Foreign != nil {
		lines = append(lines, fmt.Sprintf("deleted %q, whose value was %s", r.Name, r.Foreign.Value))
	}
	if s.Quiet || len(lines) == 0 {
		return nil
	}
	return s.Print(lines...)
}
