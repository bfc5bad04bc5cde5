package config

import (
	"cmp"
	"maps"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/ui"
)

// Load returns the settings in force: flags over variables over files. Its errors match ui.ErrUsage.
func Load(flags *pflag.FlagSet) (*Config, error) { return load(flags, "/etc/rlock/config.yaml") }

func load(flags *pflag.FlagSet, systemFile string) (*Config, error) {
	named := flags.Lookup(flagConfig).Value.String()
	if named == "" && flags.Changed(flagConfig) {
		return nil, ui.Usagef("--%s %v", flagConfig, ErrEmpty)
	}
	layers, err := readFiles(named, systemFile)
	if err != nil {
		return nil, err
	}
	fromEnvironment, fromFlags := layer{}, layer{}
	for _, f := range allFields() {
		if err := cmp.Or(fromEnvironment.addVariable(f), fromFlags.addFlag(f, flags)); err != nil {
			return nil, err
		}
	}
	merged := layer{}
	for _, stronger := range append(layers, fromEnvironment, fromFlags) {
		if err := merged.override(stronger); err != nil {
			return nil, err
		}
	}
	if merged.on(KeyLocal) {
		for _, key := range []string{KeyRedis, KeyQuorum, KeyReplicas, KeyPassword, KeyPasswordFile, KeyTLSCA, KeyTLSCert, KeyTLSKey, KeyTLSServerName, KeyTLSInsecure} {
			delete(merged, key)
		}
	}
	c, err := merged.config()
	if err != nil {
		return nil, err
	}
	c.fileFlag = named
	return c, c.checkServers()
}

// A layer holds the settings of one place, by key, as text that has been checked.
type layer map[string]Source

func (l layer) add(f field, origin string, text ...string) error {
	l[f.key] = Source{origin, text}
	return f.set(l[f.key])
}

func (l layer) addVariable(f field) error {
	switch text := f.tidy(os.Getenv(f.variable())); {
	case text == "":
		return nil
	case f.kind == kindURLs:
		return l.add(f, f.variable(), connect.SplitURLs(text)...)
	default:
		return l.add(f, f.variable(), text)
	}
}

func (l layer) addFlag(f field, flags *pflag.FlagSet) error {
	if !flags.Changed(f.key) {
		return nil
	}
	value := flags.Lookup(f.key).Value
	if list, ok := value.(pflag.SliceValue); ok {
		return l.add(f, "--"+f.key, list.GetSlice()...)
	}
	return l.add(f, "--"+f.key, value.String())
}

func (l layer) text(key string) string { return strings.Join(l[key].Text, " ") }

func (l layer) on(key string) bool {
	on, _ := parseSwitch(l.text(key)) // checked by add, and off if absent
	return on
}

func (l layer) config() (*Config, error) {
	c := new(Config)
	for _, f := range c.fields() {
		if err := f.set(l[f.key]); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// override lays a stronger layer over l, key by key. Where two keys
// answer one question, the stronger layer's answer replaces both.
func (l layer) override(stronger layer) error {
	if stronger[KeyRedis].IsSet() {
		delete(l, KeyLocal)
	}
	if stronger.text(KeyPassword)+stronger.text(KeyPasswordFile) != "" {
		delete(l, KeyPassword)
		delete(l, KeyPasswordFile)
	}
	maps.Copy(l, stronger)
	switch {
	case l.on(KeyLocal) && stronger[KeyRedis].IsSet():
		return ui.Contradiction(l[KeyLocal].Origin, l[KeyRedis].Origin)
	case l.on(KeyLocal) && stronger.on(KeyQuorum):
		return ui.Contradiction(l[KeyLocal].Origin, l[KeyQuorum].Origin)
	case l.text(KeyPassword) != "" && l.text(KeyPasswordFile) != "":
		return ui.Contradiction(l[KeyPassword].Origin, l[KeyPasswordFile].Origin)
	}
	return nil
}

func (c *Config) checkServers() error {
	switch count := len(c.Redis.Value); {
	case c.Local.Value:
	case count == 0:
		return noServer()
	case count > 1 && !c.Quorum.Value:
		return ui.Usagef("%s names %d servers, but --quorum is not set", c.Redis.Origin, count).
			Hint("for three or more independent servers, add --quorum").
			Hint("for a Cluster, name any one node; for Sentinel, use redis+sentinel://HOST1,HOST2/MASTER")
	case count < 3 && c.Quorum.Value:
		return ui.Usagef("%s needs three or more Redis servers, not %d", c.Quorum.Origin, count).
			Hint("repeat --redis for each of them, or pass --quorum=false")
	}
	return nil
}

func noServer() error {
	p := ui.Usagef("no server is set")
	// An application's Redis is often a cache, which may evict locks, so the user must choose it.
	for _, name := range []string{"REDIS_URL", "REDIS_TLS_URL", "VALKEY_URL", "RLOCK_REDIS_URL", "RLOCK_URL"} {
		if os.Getenv(name) != "" {
			p = p.Hint(`%[1]s is set, but rlock does not read it; to lock there: export RLOCK_REDIS="$%[1]s"`, name)
		}
	}
	return p.Hint("to lock across machines, pass --redis redis://HOST:6379, or set RLOCK_REDIS, or see rlock help environment").
		Hint("to lock on this machine only, with no Redis, pass --local")
}
