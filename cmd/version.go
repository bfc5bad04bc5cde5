package cmd

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/ui"
)

// version is set in releases, with -ldflags "-X github.com/rlock-dev/rlock/cmd.version=...".
var version string

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersion(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Example:           "  rlock version --json | jq -r .version",
		Args:              noArguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return printVersion(a) },
	}
	a.addJSONFlag(cmd)
	return cmd
}

func printVersion(a *app) error {
	b := build{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && b.Version == "" {
		b.Version = info.Main.Version
	}
	if a.JSON {
		return ui.PrintJSON(a.Console, b)
	}
	return a.Print("rlock " + b.Version + " (" + b.Go + ", " + b.Platform + ")")
}
