package cmd

import (
	"cmp"
	"context"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/local"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const variableLocalDir = "RLOCK_LOCAL_DIR"

// session is a command's way to its locks. It connects on first use, and its connections end with the process.
type session struct {
	*console
	settings   choices
	configFlag string
	servers    []connect.Server
	config     lock.Config
	locks      *lock.Client
	queued     bool                    // obtain had to wait its turn
	signals    func() <-chan os.Signal // caught from the first call on
}

// inSession makes a command's RunE, whose errors from the library gain their hints.
func (a *app) inSession(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		settings, err := a.loadSettings(cmd.Flags())
		if err != nil {
			return err
		}
		s, err := openSession(&a.console, settings)
		if err != nil {
			return err
		}
		defer s.locks.Close()
		s.configFlag = cmd.Flag("config").Value.String()
		s.stepf("using %s", s.serverNames())
		return s.explain(run(cmd.Context(), s, args))
	}
}

func openSession(c *console, settings choices) (*session, error) {
	s := &session{console: c, settings: settings, signals: sync.OnceValue(job.Notify)}
	s.configure()
	if err := s.openServers(); err != nil {
		return nil, err
	}
	var clients []redis.UniversalClient
	for _, server := range s.servers {
		clients = append(clients, server.Client)
		if server.Witness != nil {
			s.config.Witness = server.Witness
		}
	}
	var err error
	if settings.on(keyQuorum) {
		s.locks, err = lock.NewQuorum(clients, s.config)
	} else {
		s.locks, err = lock.New(clients[0], s.config)
	}
	return s, err
}

func (s *session) configure() {
	// Both were checked when they were read, and give 0 if absent.
	timeout, _ := duration.Parse(s.settings.text(keyConnectTimeout))
	replicas, _ := strconv.Atoi(s.settings.text(keyReplicas))
	if s.settings.has(keyReplicas) {
		replicas = cmp.Or(replicas, lock.NoReplicas)
	}
	s.config = lock.Config{
		Prefix:        s.settings.text(keyPrefix),
		Timeout:       cmp.Or(timeout, lock.DefaultTimeout),
		Replicas:      replicas,
		AllowEviction: s.settings.on(keyAllowEviction),
		History:       true,
	}
	if s.verbose {
		s.config.OnRenewal = s.reportRenewal
	}
}

func (s *session) reportRenewal(_ string, took time.Duration, err error) {
	// In the background, so that a stderr that nobody reads cannot cost the lease.
	if err != nil {
		go s.stepf("renewal failed after %s: %s", duration.Format(took), withoutEcho(err))
	} else {
		go s.stepf("renewed in %s", duration.Format(took))
	}
}

func (s *session) openServers() (err error) {
	if s.settings.on(keyLocal) {
		dial := func(ctx context.Context) (net.Conn, error) { return local.Dial(ctx, os.Getenv(variableLocalDir)) }
		s.servers = []connect.Server{connect.Via("the local server", dial)}
		return nil
	}
	if err := s.settings.readPasswordFile(); err != nil {
		return err
	}
	s.servers, err = connect.Open(connect.Settings{
		URLs:     s.settings[keyRedis].values,
		Password: s.settings.text(keyPassword),
		TLSCA:    s.settings.text(keyTLSCA),
		TLSCert:  s.settings.text(keyTLSCert),
		TLSKey:   s.settings.text(keyTLSKey),
		Timeout:  s.config.Timeout,
	})
	if err != nil {
		return usagef("%v", err).hint("the server is set by %s; see rlock help environment", s.settings[keyRedis].origin)
	}
	return nil
}

// readPasswordFile turns the file into a password, once: it may be a pipe.
// Errors leave out the path, in case the password itself was given for it.
func (c choices) readPasswordFile() error {
	if c.text(keyPasswordFile) == "" || c.text(keyPassword) != "" {
		return nil
	}
	origin := c[keyPasswordFile].origin
	password, err := readLine(c.text(keyPasswordFile))
	if err != nil {
		return usagef("cannot read the file that %s names: %v", origin, err)
	}
	if password == "" {
		return usagef("the file that %s names is empty", origin)
	}
	c[keyPassword] = choice{[]string{password}, origin}
	return nil
}

func (s *session) serverNames() string {
	var names []string
	for _, server := range s.servers {
		names = append(names, server.Name)
	}
	if s.settings.on(keyLocal) {
		return names[0]
	}
	return "redis at " + strings.Join(names, ", ")
}
