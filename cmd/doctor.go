package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/doctor"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/ui"
)

func newDoctor(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "doctor [flags]",
		Short:      "Check that a Redis is fit to hold locks",
		SuggestFor: []string{"ping", "health", "diagnose", "config", "test"},
		Long: `Show where each setting came from, check this machine, and check every server:
latency, version, role, eviction policy, persistence, replicas, clock and ACL
rights. Then take, renew and release a lock on each, as run does. Each finding
says what to do. No key is left behind but the one that all locks share.

Exits 1 if locks are unsafe there or cannot be taken, and 69 if Redis, or a
majority of a quorum, is out of reach. Warnings do not change the exit code.`,
		Example: `  rlock doctor
  rlock doctor --redis rediss://locker@redis.internal --prefix lock:
  rlock doctor --json | jq 'select(.level != "ok")'`,
		Args:              noArguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.inSession(examine),
	}
	a.addJSONFlag(cmd)
	return cmd
}

func examine(ctx context.Context, s *session, _ []string) error {
	if err := s.printFindings("", s.settingFindings()); err != nil {
		return err
	}
	machine := doctor.Machine(job.CheckMachine())
	if err := s.printFindings(machine.Server, machine.Findings); err != nil {
		return err
	}
	reports := doctor.Doctor{Config: s.lockConfig, Remedies: s.remedies}.Examine(ctx, s.servers)
	s.Stepf("examined %s", ui.Count(len(reports), "server"))
	var outages []error
	for _, r := range reports {
		if r.Err != nil {
			outages = append(outages, r.Err)
			if len(s.servers) == 1 {
				break
			}
			r.Findings = []doctor.Finding{{Check: "connection", Level: doctor.Warn, Detail: fault.WithoutEcho(r.Err), Advice: s.remedies(r.Err)}}
		}
		if err := s.printFindings(r.Server, r.Findings); err != nil {
			return err
		}
	}
	switch {
	case len(outages) > 0 && len(s.servers) == 1:
		return outages[0]
	case 2*len(outages) >= len(s.servers):
		return fmt.Errorf("no majority of the %d servers: %w", len(s.servers), outages[0])
	case slices.ContainsFunc(reports, doctor.Report.Unsafe):
		return exit{code: exitNo, reason: errors.New("not fit to hold locks: " + s.serverNames())}
	case machine.Unsafe():
		return exit{code: exitNo, reason: errors.New("this machine is not fit to run jobs")}
	}
	return nil
}

// settingFindings says where each setting came from, and notes variables that look like settings but are not.
func (s *session) settingFindings() (findings []doctor.Finding) {
	for key, source := range s.settings.All() {
		value := source.Text[0]
		switch {
		case key == config.KeyPassword || key == config.KeyPasswordFile && value != "":
			value = "(hidden)"
		case key == config.KeyRedis:
			value = strings.TrimPrefix(s.serverNames(), "redis at ")
		}
		findings = append(findings, doctor.Finding{Check: key, Level: doctor.OK, Detail: value + ", from " + source.Origin})
	}
	for _, server := range s.servers {
		if server.Unverified {
			findings = append(findings, doctor.Finding{
				Check: "tls", Level: doctor.Warn, Detail: "the certificate of " + server.Name + " is not verified, so an impostor could take the password and grant locks",
				Advice: []string{"in place of --tls-insecure or the URL's option, pass --tls-ca with its certificate or authority, and --tls-server-name if the name differs"},
			})
		}
	}
	known := config.Variables()
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "RLOCK_") && !slices.Contains(known, name) && !isJobVariable(name) {
			findings = append(findings, doctor.Finding{
				Check: "environment", Level: doctor.Warn, Detail: name + " is not a setting, and is ignored", Advice: []string{"see rlock help environment"},
			})
		}
	}
	return findings
}

// printFindings prints those of a server or, with no server, those about the settings.
func (s *session) printFindings(server string, findings []doctor.Finding) error {
	type located struct {
		Server string `json:"server,omitempty"`
		doctor.Finding
	}
	var objects []located
	var rows []ui.Row
	tints := map[doctor.Level]ui.Color{doctor.OK: ui.Green, doctor.Warn: ui.Yellow, doctor.Fail: ui.Red}
	for _, f := range findings {
		if s.Quiet && f.Level != doctor.Fail {
			continue
		}
		objects = append(objects, located{server, f})
		rows = append(rows, ui.NewRow(tints[f.Level], "", string(f.Level), f.Check, f.Detail))
		for _, advice := range f.Advice {
			rows = append(rows, ui.NewRow(ui.Plain, "", "", "", "hint: "+advice))
		}
	}
	if s.JSON || len(rows) == 0 {
		return ui.PrintJSON(s.Console, objects...)
	}
	if err := s.Print(cmp.Or(server, "settings")); err != nil {
		return err
	}
	return s.PrintTable(rows)
}
