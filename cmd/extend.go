package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

type extendOptions struct {
	tokenOptions
	ttl time.Duration
}

func newExtend(a *app) *cobra.Command {
	var o extendOptions
	cmd := &cobra.Command{
		Use:        "extend NAME --token TOKEN [flags]",
		Short:      "Give a held lock more time",
		SuggestFor: []string{"renew", "refresh", "prolong", "touch", "keepalive"},
		Long: `Set the time that the lock NAME has left, counted from now.

Exits 76 if the token holds nothing. A lock that has expired is never taken
anew, since someone else may have had it meanwhile.`,
		Example: `  rlock extend migrate --token "$token"
  rlock extend staging --token-file staging.token --ttl 1h`,
		Args:              cobra.MatchAll(oneName(), o.check),
		ValidArgsFunction: a.completeName(cobra.ShellCompDirectiveNoFileComp),
		RunE:              a.inSession(o.run),
	}
	o.addTokenFlags(cmd)
	cmd.Flags().Var(durationValue(&o.ttl, lock.MinTTL), "ttl", "free the lock `D` from now (default: as acquired)")
	a.addJSONFlag(cmd)
	return cmd
}

func (o *extendOptions) check(*cobra.Command, []string) error {
	if o.token == "" && o.file == "" {
		return ui.Usagef("extend needs --token or --token-file").Hint("pass the token that rlock acquire printed or saved")
	}
	return nil
}

func (o *extendOptions) run(ctx context.Context, s *session, args []string) error {
	name := args[0]
	token, err := o.requireToken(name)
	if err != nil {
		return err
	}
	var holder lock.Holder
	err = s.patiently("still extending", "", func() (err error) {
		holder, err = s.locks.Extend(ctx, name, token, o.ttl)
		return err
	})
	if errors.Is(err, lock.ErrNotHeld) {
		return s.explainNotHeld(ctx, name, err)
	} else if err != nil {
		return err
	}
	s.Stepf("extended %q until %s", name, timestamp(holder.Expires))
	if s.JSON {
		return ui.PrintJSON(s.Console, receipt{name, token, holder.Fence, holder.Slot, holder.SlotName, holder.Expires})
	}
	return nil
}
