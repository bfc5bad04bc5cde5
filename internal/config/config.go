// Package config gathers rlock's settings from flags, variables and files.
package config

import (
	"iter"
	"time"

	"github.com/rlock-dev/rlock/internal/connect"
	"github.com/rlock-dev/rlock/internal/ui"
)

// Config is the settings in force. A new one needs a field here and a line in fields.
type Config struct {
	Redis                  Setting[[]string]
	Local, Quorum          Setting[bool]
	Prefix                 Setting[string]
	Password, PasswordFile Setting[string]
	TLSCA, TLSCert, TLSKey Setting[string]
	TLSServerName          Setting[string]
	TLSInsecure            Setting[bool]
	Replicas               Setting[int]
	AllowEviction          Setting[bool]
	ConnectTimeout         Setting[time.Duration]

	fileFlag string // the value of --config
}

// A Setting is a value and where it came from. One that nobody set is all zero.
type Setting[T any] struct {
	Value T
	Source
}

// A Source is a setting as the user gave it.
type Source struct {
	Origin string   // the flag, the variable, or the file and key
	Text   []string // several only for URLs
}

// IsSet tells a setting that is zero from one that is absent.
func (s Source) IsSet() bool { return len(s.Text) > 0 }

// All yields the key and source of each setting that is set.
func (c *Config) All() iter.Seq2[string, Source] {
	return func(yield func(string, Source) bool) {
		for _, f := range c.fields() {
			if f.source.IsSet() && !yield(f.key, *f.source) {
				return
			}
		}
	}
}

// Flags repeats the settings that were flags, without passwords, for a command
// that rlock suggests. That command finds the other settings by itself.
func (c *Config) Flags() (flags []string) {
	if c.fileFlag != "" {
		flags = append(flags, "--"+flagConfig, c.fileFlag)
	}
	for _, f := range c.fields() {
		switch flag := "--" + f.key; {
		case f.source.Origin != flag:
		case f.kind == kindSwitch && f.source.Text[0] == "true":
			flags = append(flags, flag)
		case f.kind == kindSwitch:
			flags = append(flags, flag+"=false")
		case f.kind == kindURLs:
			for _, url := range f.source.Text {
				flags = append(flags, flag, connect.WithoutPasswords(url))
			}
		default:
			flags = append(flags, flag, f.source.Text[0])
		}
	}
	return flags
}

// Export returns the settings as text, by key, for Import in another process.
func (c *Config) Export() map[string][]string {
	texts := map[string][]string{}
	for key, source := range c.All() {
		texts[key] = source.Text
	}
	return texts
}

// Import is the reverse of Export, but for the origins. It ignores keys that it does not know.
func Import(texts map[string][]string) (*Config, error) {
	l := layer{}
	for key, text := range texts {
		l[key] = Source{Text: text}
	}
	return l.config()
}

// ReadPasswordFile sets Password from PasswordFile, unless that has been done: the file may be a pipe.
// Errors leave out the path, in case the password itself was given for it.
func (c *Config) ReadPasswordFile() error {
	if c.PasswordFile.Value == "" || c.Password.Value != "" {
		return nil
	}
	password, err := connect.ReadPassword(c.PasswordFile.Value)
	if err != nil {
		return ui.Usagef("cannot use the file that %s names: %v", c.PasswordFile.Origin, err)
	}
	c.Password = Setting[string]{password, Source{c.PasswordFile.Origin, []string{password}}}
	return nil
}
