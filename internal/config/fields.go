package config

import (
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// The keys of a config file. Each is also a variable and, but for the password, a flag.
const (
	KeyRedis          = "redis"
	KeyLocal          = "local"
	KeyQuorum         = "quorum"
	KeyPrefix         = "prefix"
	KeyPassword       = "password"
	KeyPasswordFile   = "password-file"
	KeyTLSCA          = "tls-ca"
	KeyTLSCert        = "tls-cert"
	KeyTLSKey         = "tls-key"
	KeyTLSServerName  = "tls-server-name"
	KeyTLSInsecure    = "tls-insecure"
	KeyReplicas       = "replicas"
	KeyAllowEviction  = "allow-eviction"
	KeyConnectTimeout = "connect-timeout"
)

// VariableLocalDir says where --local keeps its server. It has no flag and no key.
const VariableLocalDir = "RLOCK_LOCAL_DIR"

const flagConfig, variableConfig = "config", "RLOCK_CONFIG"

// fields is all that flags, variables and files can set.
func (c *Config) fields() []field {
	return []field{
		urlsField(&c.Redis, KeyRedis, "Redis `URL` or host[:port]; repeat it for --quorum"),
		switchField(&c.Local, KeyLocal, "no Redis: lock among this user's processes here"),
		switchField(&c.Quorum, KeyQuorum, "lock on a majority of three or more --redis"),
		textField(&c.Prefix, KeyPrefix, kindText, "put `TEXT` before every lock name"),
		textField(&c.Password, KeyPassword, kindSecret, ""),
		textField(&c.PasswordFile, KeyPasswordFile, kindPath, "read the Redis password from `FILE`"),
		textField(&c.TLSCA, KeyTLSCA, kindPath, "trust the certificate authorities in `FILE`"),
		textField(&c.TLSCert, KeyTLSCert, kindPath, "present the client certificate in `FILE`"),
		textField(&c.TLSKey, KeyTLSKey, kindPath, "`FILE` with the key of --tls-cert"),
		textField(&c.TLSServerName, KeyTLSServerName, kindHost, "expect `NAME` in the server's certificate"),
		switchField(&c.TLSInsecure, KeyTLSInsecure, "accept any certificate, an impostor's too"),
		numberField(&c.Replicas, KeyReplicas, "`N` replicas must confirm (default: all online)"),
		switchField(&c.AllowEviction, KeyAllowEviction, "lock on a server that may evict locks"),
		durationField(&c.ConnectTimeout, KeyConnectTimeout, "give up on Redis after `D` (default "+lock.DefaultTimeout.String()+")"),
	}
}

// allFields is bound to a Config that is thrown away, so its fields only describe and check.
func allFields() []field { return new(Config).fields() }

// AddFlags adds a flag for each setting, and --config.
func AddFlags(flags *pflag.FlagSet) {
	for _, f := range allFields() {
		switch {
		case f.usage == "":
		case f.kind == kindURLs:
			flags.StringArray(f.key, nil, f.usage)
		case f.kind == kindSwitch:
			flags.Bool(f.key, false, f.usage)
		default:
			flags.String(f.key, "", f.usage)
		}
	}
	flags.String(flagConfig, "", "read `FILE` in place of the usual config files")
}

// Variables returns the names of all variables that are settings.
func Variables() []string {
	names := []string{variableConfig, VariableLocalDir}
	for _, f := range allFields() {
		names = append(names, f.variable())
	}
	return names
}

type kind int

const (
	kindText kind = iota
	kindSecret
	kindHost
	kindPath
	kindURLs
	kindSwitch
	kindNumber
	kindDuration
)

// A field ties a key to its Setting in one Config.
type field struct {
	key    string
	kind   kind
	usage  string // of its flag, if it has one
	source *Source
	parse  func(text string) error // stores the value; called for each of several URLs
}

func (f field) variable() string {
	return "RLOCK_" + strings.ToUpper(strings.ReplaceAll(f.key, "-", "_"))
}

// tidy removes what env files and secret stores leave around a value. Quotes and spaces
// stay in a password, and in a prefix, where removing them would mean another lock.
func (f field) tidy(text string) string {
	switch f.kind {
	case kindText:
		return text
	case kindSecret:
		return strings.Trim(text, "\r\n")
	}
	return connect.Unquote(text)
}

func (f field) set(source Source) error {
	*f.source = source
	for _, text := range source.Text {
		if err := f.parse(text); err != nil {
			return ui.Usagef("%s %v", source.Origin, err)
		}
	}
	return nil
}

func newField[T any](s *Setting[T], key string, k kind, usage string, parse func(string) (T, error)) field {
	return field{key, k, usage, &s.Source, func(text string) (err error) {
		s.Value, err = parse(text)
		return err
	}}
}

func textField(s *Setting[string], key string, k kind, usage string) field {
	return newField(s, key, k, usage, func(text string) (string, error) { return text, nil })
}

func switchField(s *Setting[bool], key, usage string) field {
	return newField(s, key, kindSwitch, usage, parseSwitch)
}

func numberField(s *Setting[int], key, usage string) field {
	return newField(s, key, kindNumber, usage, func(text string) (int, error) { return ParseNumber(text, 0, Unbounded) })
}

func durationField(s *Setting[time.Duration], key, usage string) field {
	return newField(s, key, kindDuration, usage, func(text string) (time.Duration, error) { return ParseDuration(text, time.Millisecond) })
}

func urlsField(s *Setting[[]string], key, usage string) field {
	return newField(s, key, kindURLs, usage, func(text string) ([]string, error) {
		if text == "" {
			return nil, ErrEmpty
		}
		return append(s.Value, text), nil
	})
}
