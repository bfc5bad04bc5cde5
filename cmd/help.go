package cmd

import (
	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/ui"
)

// newHelp replaces cobra's, which exits 0 for a topic that does not exist.
func newHelp() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND | exit-codes | environment]",
		Short:   "Explain a command or a topic",
		Example: "  rlock help run\n  rlock help exit-codes",
		Args:    arguments(0, 1, "one command or topic at most"),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			for _, topic := range cmd.Root().Commands() {
				if !topic.Hidden {
					names = append(names, cobra.CompletionWithDesc(topic.Name(), topic.Short))
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, unknown, err := cmd.Root().Find(args)
			if err != nil || len(unknown) > 0 {
				return helpHint(ui.Usagef("unknown help topic%s", ui.Mention("", args[0])), cmd.Root())
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func newExitCodesTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "exit-codes",
		Short: "What each exit code means",
		Long: `When run has held the lock from the job's start to its end, it exits with the
job's own code, or with 128+n if signal n ended the job. Otherwise:

    0    Success, or a call that was skipped since its turn is taken
    1    inspect -q: the lock is free. status: a job needs attention.
         doctor: locks are unsafe on this server.
    64   Bad usage or configuration; a key that is data and not a lock; a call
         that would wait for itself; a token file that is not where the held
         lock has it
    69   Redis is unreachable, refuses us, or is unsafe for locks, or our clock
         is too far from its to name a turn. The job did not start.
    70   A fault in rlock itself
    75   Busy: someone else holds the lock, another step is attached, or we were
         sent out of the queue. -E chooses another code.
         release: the job has processes that cannot be killed, so it stays held.
         forget: the lock is in use.
    76   The lock is not ours: it was lost while the job ran, or the token
         holds nothing
    124  --timeout stopped the job
    126  The command cannot be executed
    127  The command, or its interpreter, was not found

76 beats 124, which beats the job's code. If the job ended inside its lease and
the release cannot reach Redis, rlock says so and keeps the job's code. Signal n
during a wait leaves the queue and gives 128+n, and an acquire whose parent or
--while process ends first gives 129.`,
	}
}

func newEnvironmentTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "environment",
		Short: "Variables and config files",
		Long: `Flags beat variables, which beat config files. An empty variable is unset.
There is no default server: set either redis or local.

    Variable               Key in a file    Meaning
    RLOCK_REDIS            redis            URL; for a quorum, several, between
                                            spaces or as a YAML list
    RLOCK_LOCAL            local            true: no Redis, this machine only
    RLOCK_QUORUM           quorum           true: a majority of the servers
    RLOCK_PREFIX           prefix           put before every lock name
    RLOCK_PASSWORD         password         used where the URL has none
    RLOCK_PASSWORD_FILE    password-file    a file, read at each new connection
    RLOCK_TLS_CA           tls-ca           PEM file of authorities to trust
    RLOCK_TLS_CERT         tls-cert         PEM file of a client certificate
    RLOCK_TLS_KEY          tls-key          PEM file of its key
    RLOCK_TLS_SERVER_NAME  tls-server-name  the name in the server's certificate
    RLOCK_TLS_INSECURE     tls-insecure     true: accept any certificate
    RLOCK_REPLICAS         replicas         how many must confirm a lock
    RLOCK_ALLOW_EVICTION   allow-eviction   true: accept a server that evicts
    RLOCK_CONNECT_TIMEOUT  connect-timeout  when to give up on Redis
    RLOCK_CONFIG                            as --config
    RLOCK_LOCAL_DIR                         where --local keeps its server
    TZ                                      the zone of turns, unless --tz
    SHELL                                   runs the TEXT of -c
    NO_COLOR                                any value: no color

A URL is one of:

    HOST[:PORT]
    redis://[USER[:PASSWORD]@]HOST[:PORT][/DB]      or rediss:// for TLS
    unix://[USER[:PASSWORD]@]/PATH[?db=DB]
    redis+sentinel://[USER[:PASSWORD]@]HOST1,HOST2/MASTER[/DB]      or rediss+

For a Cluster, name any node.

The files are YAML: rlock/config.yaml in your config directory (~/.config on
Linux) over /etc/rlock/config.yaml, key by key, or --config in place of both.
rlock doctor shows where each setting came from.

run gives its job and --on-stop these, which are never read as settings:

    RLOCK_NAME       the lock's name; of several, the first one given
    RLOCK_TOKEN      the token that holds it
    RLOCK_FENCE      a number that grows with each grant; none under --quorum
    RLOCK_SLOT       with --limit N, a slot from 1 to N; with --slots, its name
    RLOCK_ENCLOSING  the tokens of all enclosing runs, so that a nested call
                     fails at once where it would wait for itself

Under GitHub Actions, GitLab CI and Jenkins, their variables give the label ci.`,
	}
}
