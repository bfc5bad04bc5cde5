package cmd

import (
	"cmp"
	"context"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/local"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/connect"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// session is a command's way to its locks. It connects on first use, and its connections end with the process.
type session struct {
	*ui.Console
	settings   *config.Config
	servers    []connect.Server
	lockConfig lock.Config
	locks      *lock.Client
	trouble    trouble
	signals    func() <-chan os.Signal // caught from the first call on
}

// inSession makes a command's RunE, whose errors from the library gain their hints.
func (a *app) inSession(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		s, err := openSession(a.Console, settings)
		if err != nil {
			return err
		}
		defer s.locks.Close()
		s.Stepf("using %s", s.serverNames())
		return s.explain(run(cmd.Context(), s, args))
	}
}

func openSession(c *ui.Console, settings *config.Config) (*session, error) {
	s := &session{Console: c, settings: settings, signals: sync.OnceValue(job.Notify)}
	s.configure()
	client, err := s.openClient()
	if err != nil {
		return nil, err
	}
	s.locks, s.servers = client.Client, client.Servers()
	return s, nil
}

func (s *session) configure() {
	s.lockConfig = lock.Config{
		Prefix:        s.settings.Prefix.Value,
		Timeout:       cmp.Or(s.settings.ConnectTimeout.Value, lock.DefaultTimeout),
		AllowEviction: s.settings.AllowEviction.Value,
		History:       true,
		OnTrouble:     s.hearTrouble,
	}
	if replicas := s.settings.Replicas; replicas.IsSet() {
		s.lockConfig.Replicas = cmp.Or(replicas.Value, lock.NoReplicas)
	}
	if s.Verbose {
		s.lockConfig.OnRenewal = s.reportRenewal
	}
}

func (s *session) reportRenewal(_ string, took time.Duration, err error) {
	// In the background, so that a stderr that nobody reads cannot cost the lease.
	if err != nil {
		go s.Stepf("renewal failed after %s: %s", duration.Format(took), fault.WithoutEcho(err))
	} else {
		go s.Stepf("renewed in %s", duration.Format(took))
	}
}

func (s *session) openClient() (client *connect.Client, err error) {
	settings := s.settings
	if settings.Local.Value {
		dial := func(ctx context.Context) (net.Conn, error) {
			return local.Dial(ctx, os.Getenv(config.VariableLocalDir))
		}
		return connect.OpenDialer("the local server", dial, s.lockConfig)
	}
	if err := settings.ReadPasswordFile(); err != nil { // here, so that the guardian gets what a pipe held
		return nil, err
	}
	options := connect.Options{
		Lock:     s.lockConfig,
		Password: settings.Password.Value, PasswordFile: settings.PasswordFile.Value,
		TLSCA: settings.TLSCA.Value, TLSCert: settings.TLSCert.Value, TLSKey: settings.TLSKey.Value,
		TLSServerName: settings.TLSServerName.Value, TLSInsecure: settings.TLSInsecure.Value,
	}
	if settings.Quorum.Value {
		client, err = connect.OpenQuorum(settings.Redis.Value, options)
	} else {
		client, err = connect.Open(settings.Redis.Value[0], options)
	}
	if err != nil {
		return nil, ui.Problemf(err, "%v", err).Hint("the server is set by %s; see rlock help environment", settings.Redis.Origin)
	}
	return client, nil
}

func (s *session) serverNames() string {
	var names []string
	for _, server := range s.servers {
		names = append(names, server.Name)
	}
	if s.settings.Local.Value {
		return names[0]
	}
	return "redis at " + strings.Join(names, ", ")
}
