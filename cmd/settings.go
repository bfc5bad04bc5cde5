package cmd

import (
	"maps"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// The keys of a config file. Each is also a variable and, but for the password, a flag.
const (
	keyRedis          = "redis"
	keyLocal          = "local"
	keyQuorum         = "quorum"
	keyPrefix         = "prefix"
	keyPassword       = "password"
	keyPasswordFile   = "password-file"
	keyTLSCA          = "tls-ca"
	keyTLSCert        = "tls-cert"
	keyTLSKey         = "tls-key"
	keyReplicas       = "replicas"
	keyAllowEviction  = "allow-eviction"
	keyConnectTimeout = "connect-timeout"
)

type settingKind int

const (
	kindText settingKind = iota
	kindPath
	kindURLs
	kindSwitch
	kindNumber
	kindDuration
)

type setting struct {
	key   string
	kind  settingKind
	usage string // of its flag, if it has one
}

// allSettings is all that the environment and config files can set.
func allSettings() []setting {
	return []setting{
		{keyRedis, kindURLs, "Redis `URL` or host[:port]; repeat it for --quorum"},
		{keyLocal, kindSwitch, "no Redis: lock among this user's processes here"},
		{keyQuorum, kindSwitch, "lock on a majority of three or more --redis"},
		{keyPrefix, kindText, "put `TEXT` before every lock name"},
		{keyPassword, kindText, ""},
		{keyPasswordFile, kindPath, "read the Redis password from `FILE`"},
		{keyTLSCA, kindPath, "trust the certificate authorities in `FILE`"},
		{keyTLSCert, kindPath, "present the client certificate in `FILE`"},
		{keyTLSKey, kindPath, "`FILE` with the key of --tls-cert"},
		{keyReplicas, kindNumber, "`N` replicas must confirm (default 1, if any)"},
		{keyAllowEviction, kindSwitch, "lock on a server that may evict locks"},
		{keyConnectTimeout, kindDuration, "give up on Redis after `D` (default " + lock.DefaultTimeout.String() + ")"},
	}
}

func addSettingFlags(flags *pflag.FlagSet) {
	for _, s := range allSettings() {
		switch {
		case s.usage == "":
		case s.kind == kindURLs:
			flags.StringArray(s.key, nil, s.usage)
		case s.kind == kindSwitch:
			flags.Bool(s.key, false, s.usage)
		default:
			flags.String(s.key, "", s.usage)
		}
	}
	flags.Var(textValue(new(string)), "config", "read `FILE` in place of the usual config files")
}

func (s setting) check(text string) (err error) {
	switch s.kind {
	case kindSwitch:
		_, err = parseSwitch(text)
	case kindNumber:
		_, err = parseNumber(text, 0, unbounded)
	case kindDuration:
		_, err = parseDuration(text, time.Millisecond)
	case kindURLs:
		if text == "" {
			err = errEmpty
		}
	}
	return err
}

// choice is a setting's value, as text that has been checked.
type choice struct {
	values []string // several only for URLs
	origin string   // the flag, the variable, or the file and key
}

// choices holds settings by key: those of one source, or the ones in force.
type choices map[string]choice

func (c choices) add(s setting, origin string, values ...string) error {
	for _, text := range values {
		if err := s.check(text); err != nil {
			return usagef("%s %v", origin, err)
		}
	}
	c[s.key] = choice{values, origin}
	return nil
}

func (c choices) has(key string) bool { return len(c[key].values) > 0 }

func (c choices) text(key string) string {
	if !c.has(key) {
		return ""
	}
	return c[key].values[0]
}

func (c choices) on(key string) bool {
	on, _ := parseSwitch(c.text(key)) // checked by add, and off if absent
	return on
}

// loadSettings returns the settings in force: flags over variables over files.
func (a *app) loadSettings(flags *pflag.FlagSet) (choices, error) {
	sources, err := a.readConfigFiles(flags.Lookup("config").Value.String())
	if err != nil {
		return nil, err
	}
	fromEnvironment, fromFlags := choices{}, choices{}
	for _, s := range allSettings() {
		if err := fromEnvironment.addVariable(s); err != nil {
			return nil, err
		}
		if err := fromFlags.addFlag(s, flags); err != nil {
			return nil, err
		}
	}
	settings := choices{}
	for _, source := range append(sources, fromEnvironment, fromFlags) {
		if err := settings.override(source); err != nil {
			return nil, err
		}
	}
	if settings.on(keyLocal) {
		for _, key := range []string{keyRedis, keyQuorum, keyReplicas, keyPassword, keyPasswordFile, keyTLSCA, keyTLSCert, keyTLSKey} {
			delete(settings, key)
		}
		return settings, nil
	}
	return settings, settings.checkServers()
}

func variableOf(key string) string {
	return "RLOCK_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

func (c choices) addVariable(s setting) error {
	name := variableOf(s.key)
	switch text := os.Getenv(name); {
	case text == "":
		return nil
	case s.kind == kindURLs: // not by commas, which a Sentinel URL has
		return c.add(s, name, strings.Fields(text)...)
	default:
		return c.add(s, name, text)
	}
}

func (c choices) addFlag(s setting, flags *pflag.FlagSet) error {
	if !flags.Changed(s.key) {
		return nil
	}
	value := flags.Lookup(s.key).Value
	if list, ok := value.(pflag.SliceValue); ok {
		return c.add(s, "--"+s.key, list.GetSlice()...)
	}
	return c.add(s, "--"+s.key, value.String())
}

// override lays a stronger source over c, key by key. Where two keys
// answer one question, the stronger source's answer replaces both.
func (c choices) override(source choices) error {
	if source.has(keyRedis) {
		delete(c, keyLocal)
	}
	if source.text(keyPassword)+source.text(keyPasswordFile) != "" {
		delete(c, keyPassword)
		delete(c, keyPasswordFile)
	}
	maps.Copy(c, source)
	switch {
	case c.on(keyLocal) && source.has(keyRedis):
		return contradiction(c[keyLocal].origin, c[keyRedis].origin)
	case c.on(keyLocal) && source.on(keyQuorum):
		return contradiction(c[keyLocal].origin, c[keyQuorum].origin)
	case c.text(keyPassword) != "" && c.text(keyPasswordFile) != "":
		return contradiction(c[keyPassword].origin, c[keyPasswordFile].origin)
	}
	return nil
}

func contradiction(a, b string) error {
	return usagef("%s and %s contradict each other", a, b).hint("keep one of them")
}

func (c choices) checkServers() error {
	switch count := len(c[keyRedis].values); {
	case count == 0:
		return usagef("no server is set").
			hint("to lock across machines, pass --redis redis://HOST:6379, or set RLOCK_REDIS, or see rlock help environment").
			hint("to lock on this machine only, with no Redis, pass --local")
	case count > 1 && !c.on(keyQuorum):
		return usagef("%s names %d servers, but --quorum is not set", c[keyRedis].origin, count).
			hint("for three or more independent servers, add --quorum").
			hint("for a Cluster, name any one node; for Sentinel, use redis+sentinel://HOST1,HOST2/MASTER")
	case count < 3 && c.on(keyQuorum):
		return usagef("%s needs three or more Redis servers, not %d", c[keyQuorum].origin, count).
			hint("repeat --redis for each of them, or pass --quorum=false")
	}
	return nil
}
