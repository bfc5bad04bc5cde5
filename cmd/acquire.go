package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

type acquireOptions struct {
	request
	tokenOptions
	while  int         // a pid
	target job.Process // that has it
}

// receipt is the JSON of acquire and extend.
type receipt struct {
	Name     string    `json:"name"`
	Token    string    `json:"token"`
	Fence    int64     `json:"fence,omitempty"`
	Slot     int       `json:"slot,omitempty"`
	SlotName string    `json:"slot_name,omitempty"`
	Expires  time.Time `json:"expires"`
}

func newAcquire(a *app) *cobra.Command {
	var o acquireOptions
	cmd := &cobra.Command{
		Use:        "acquire NAME (--ttl D | --while PID) [flags]",
		Short:      "Take a lock, print its token and exit",
		SuggestFor: []string{"take", "get", "hold", "obtain", "claim"},
		Long: `Take the lock NAME and print its token, for work that spans several commands
or CI steps. Run each of them with run --token, which renews the lock and stops
the step if it is lost. Between them, the lock frees itself after --ttl.

With --while, a keeper renews the lock in the background until it is released,
or until PID and the processes under it have ended. If the lock is lost, the
keeper stops them. A waiting acquire gives up when its parent or PID ends.

A --token-file appears only once the lock is ours, and never replaces a file
that holds another token. Give each job a file of its own.

A duration D is 90s, 5m, 1h30m, 2d, or a number of seconds.`,
		Example: `  # In CI, with the release in a step that always runs
  rlock acquire staging --ttl 5m --wait 1h --token-file "$PWD/staging.token"
  rlock run staging --token-file "$PWD/staging.token" -- ./deploy.sh
  rlock release staging --token-file "$PWD/staging.token"

  # For the rest of a script
  token=$(rlock acquire migrate --while $$) || exit`,
		Args:              cobra.MatchAll(oneName(), o.check),
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveNoFileComp),
		RunE:              a.inSession(o.run),
	}
	groupLock.add(cmd, func(flags *pflag.FlagSet) {
		flags.Var(durationValue(&o.TTL, lock.MinTTL), "ttl", "the lock frees itself `D` after its last renewal")
		flags.Var(numberValue(&o.while, 1, unbounded), "while", "renew the lock while process `PID` lives")
		flags.Var(textValue(&o.token), "token", "use `TOKEN`, unique to one job, in place of a UUID")
		flags.Var(textValue((*string)(&o.file)), "token-file", "save the token in `FILE`")
	})
	o.addFlags(cmd)
	a.addJSONFlag(cmd)
	return cmd
}

func (o *acquireOptions) check(_ *cobra.Command, args []string) error {
	if o.while != 0 {
		o.TTL = cmp.Or(o.TTL, lock.DefaultTTL)
	}
	switch {
	case o.while != 0 && o.TTL < time.Second:
		return ui.Usagef("--ttl must be at least 1s with --while")
	case o.TTL == 0:
		return ui.Usagef("acquire needs --ttl, since nothing renews its lock").
			Hint("pass a --ttl that covers the gaps between steps, or have the lock renewed with --while $$")
	case o.busyExit == 0:
		return ui.Usagef("acquire refuses --busy-exit 0, which would read as holding the lock").Hint("choose a code from 1 to 255")
	}
	o.Detached, o.Token = true, cmp.Or(o.token, uuid.NewString())
	if o.file != "" {
		o.Origin = originOf(o.file).String()
	}
	return o.complete(args[0])
}

func (o *acquireOptions) run(ctx context.Context, s *session, args []string) (err error) {
	name := args[0]
	if o.file != "" {
		if err := o.file.checkWritable(o.Token); err != nil {
			return o.explainFile(s, name, err)
		}
	} else if o.token == "" && wasClosed(s.Stdout) {
		return ui.Usagef("stdout is closed, so nobody would get the token").Hint("pass --token-file or --token")
	}
	if o.while != 0 {
		if o.target, err = job.FindTarget(o.while); err != nil {
			return ui.Usagef("--while: %v", err)
		}
	}
	signal.Ignore(syscall.SIGPIPE) // we must live to give the lock back
	s.signals()                    // from before the request: we have no guardian to undo a grant
	wanted, stop := o.untilAbandoned(ctx)
	defer stop()
	lease, err := s.obtain(wanted, name, o.request)
	if err != nil {
		return err
	} else if why := o.abandoned(); why != nil && (o.token == "" || o.while != 0) { // since we last looked
		return s.withdraw(grant{lease: lease}, exit{code: exitSignal + int(syscall.SIGHUP), reason: why})
	}
	if err = o.startKeeper(wanted, s, name); errors.Is(err, job.ErrAlreadyKept) {
		return exit{code: o.busyExit, reason: s.withInspectHint(stepInTheWay(&lock.BusyError{Name: name}), name)}
	} else if err == nil {
		err = o.handOver(s, name, lease)
	}
	if err == nil {
		return nil
	}
	// A caller that chose the token has it, and may be at work under it since an earlier call.
	if o.token != "" || lease.Finish(ctx, lock.Outcome{Unstarted: true}) != nil {
		return ui.Problemf(err, "%v", err).Hint("the lock is still held; free it with: %s", s.suggest("release", name, "--token", o.Token))
	}
	return ui.Problemf(err, "%v, so the lock was given back", err)
}

// abandoned says why nobody is left to use the lock, or returns nil. An orphan would keep it for its whole TTL.
func (o *acquireOptions) abandoned() error {
	switch {
	case job.Orphaned():
		return errors.New("gave up: the process that asked for the lock has ended")
	case o.while != 0 && o.target.Ended():
		return fmt.Errorf("gave up: process %d, which was to hold the lock, has ended", o.while)
	}
	return nil
}

// untilAbandoned returns a context that ends when the request is abandoned.
func (o *acquireOptions) untilAbandoned(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(200 * time.Millisecond):
			}
			if err := o.abandoned(); err != nil {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (o *acquireOptions) startKeeper(ctx context.Context, s *session, name string) error {
	if o.while == 0 {
		return nil
	}
	if err := job.StartKeeper(ctx, o.target, cleanup{names: []string{name}, options: o.Options, tokenFile: o.file}.encode(s.settings)); err != nil {
		return ui.Problemf(fault.Also(err, lock.ErrUnavailable), "no keeper could be attached: %v", err)
	}
	return nil
}

// handOver saves the file last, so that a failure leaves none behind.
func (o *acquireOptions) handOver(s *session, name string, lease *lock.Lease) (err error) {
	switch {
	case s.JSON:
		expires := time.Now().Add(lease.TimeLeft()).UTC().Truncate(time.Millisecond)
		err = ui.PrintJSON(s.Console, receipt{name, o.Token, lease.Fence(), lease.Slot(), lease.SlotName(), expires})
	case !s.Quiet || o.file == "":
		err = s.Print(o.Token)
	}
	if err != nil || o.file == "" {
		return err
	}
	return o.explainFile(s, name, o.file.save(o.Token))
}

// wasClosed recognises a closed stdout, for which Go's runtime has opened /dev/null
// to read and write. A shell's >/dev/null is only for writing, and is meant.
func wasClosed(stdout io.Writer) bool {
	file, ok := stdout.(*os.File)
	if !ok {
		return false
	}
	ours, _ := file.Stat()
	null, _ := os.Stat(os.DevNull) // SameFile is false where either has failed
	mode, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	return err == nil && mode&unix.O_ACCMODE == unix.O_RDWR && os.SameFile(ours, null)
}
