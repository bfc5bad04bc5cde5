package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/textfile"
	"github.com/rlock-dev/rlock/internal/ui"
)

// sources are the places that settings come from. A file with no content is absent.
type sources struct {
	system, user string
	env          []string
	flags        string
}

// load returns the settings as "key=value" words, with DIR for the directory of the files.
func (src sources) load(t *testing.T) (string, error) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(t.TempDir())
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "RLOCK_") || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", dir)
	userDir, err := os.UserConfigDir()
	if err != nil {
		t.Fatal(err)
	}
	systemFile := filepath.Join(dir, "system.yaml")
	for path, content := range map[string]string{
		systemFile: src.system, filepath.Join(userDir, "rlock", "config.yaml"): src.user,
		"config.yaml": "prefix: cwd", ".config/rlock/config.yaml": "prefix: cwd", "named.conf": "redis: named",
	} {
		if content == "" {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, entry := range src.env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	var flags pflag.FlagSet
	AddFlags(&flags)
	if err := flags.Parse(strings.Fields(src.flags)); err != nil {
		t.Fatal(err)
	}
	settings, err := load(&flags, systemFile)
	if err != nil {
		return "", err
	}
	var words []string
	for key, source := range settings.All() {
		words = append(words, key+"="+strings.Join(source.Text, "|"))
	}
	return strings.ReplaceAll(strings.Join(words, " "), dir, "DIR"), nil
}

func TestSettingsInForce(t *testing.T) {
	const quorum = "redis: [a, b, c]\nquorum: true\npassword: p\n"
	for name, test := range map[string]struct {
		sources
		want string
	}{
		"each layer over the one below": {sources{
			system: "redis: s\nprefix: s\nreplicas: 1\nconnect-timeout: 1", user: "prefix: u\nreplicas: 2\nconnect-timeout: 2",
			env: []string{"RLOCK_REPLICAS=3", "RLOCK_CONNECT_TIMEOUT=3"}, flags: "--connect-timeout 4",
		}, "redis=s prefix=u replicas=3 connect-timeout=4"},
		"a named file replaces both":      {sources{system: "prefix: s", user: "prefix: u", flags: "--config named.conf"}, "redis=named"},
		"no HOME":                         {sources{system: "redis: s", env: []string{"HOME="}}, "redis=s"},
		"a HOME that is no directory":     {sources{system: "redis: s", env: []string{"HOME=/dev/null"}}, "redis=s"},
		"never the working directory":     {sources{system: "redis: s", env: []string{"HOME=."}}, "redis=s"},
		"an empty variable is unset":      {sources{system: "redis: s\nprefix: s", env: []string{"RLOCK_PREFIX="}}, "redis=s prefix=s"},
		"an empty flag is not":            {sources{system: "redis: s\nprefix: s", flags: "--prefix="}, "redis=s prefix="},
		"local over a quorum":             {sources{system: quorum + "prefix: s", flags: "--local"}, "local=true prefix=s"},
		"redis over local":                {sources{user: "local: yes", env: []string{"RLOCK_REDIS=e"}}, "redis=e"},
		"local switched off again":        {sources{system: "redis: s", user: "local: true", flags: "--local=false"}, "redis=s local=false"},
		"a list is replaced whole":        {sources{system: quorum, flags: "--redis f --quorum=false"}, "redis=f quorum=false password=p"},
		"commas are Sentinel's":           {sources{env: []string{"RLOCK_REDIS=redis+sentinel://a,b/m"}}, "redis=redis+sentinel://a,b/m"},
		"a file over a password":          {sources{system: "redis: s\npassword: p", flags: "--password-file f"}, "redis=s password-file=f"},
		"digits in quotes":                {sources{system: "redis: s\npassword: '0123'"}, "redis=s password=0123"},
		"paths start at the file":         {sources{system: "redis: s\ntls-ca: ca.pem\ntls-key: /k"}, "redis=s tls-ca=DIR/ca.pem tls-key=/k"},
		"as Windows saves it":             {sources{system: "\ufeffredis: s\r\nprefix: \"a:\"\r\n"}, "redis=s prefix=a:"},
		"as an env file leaves it":        {sources{env: []string{`RLOCK_REDIS="a b c"`, "RLOCK_QUORUM='true'\r", "RLOCK_PASSWORD= 'p'\n", "RLOCK_PREFIX='x'"}}, "redis=a|b|c quorum=true prefix='x' password= 'p'"},
		"an alias, and an empty document": {sources{system: "---\nredis: &a s\nprefix: *a\n---\n"}, "redis=s prefix=s"},
		"only comments":                   {sources{system: "# redis: s\n", flags: "--local"}, "local=true"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := test.load(t); got != test.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, test.want)
			}
		})
	}
}

func TestBadSettings(t *testing.T) {
	tests := map[string]sources{
		"no server is set":                           {},
		"--local and --redis contradict":             {flags: "--local --redis f"},
		"RLOCK_LOCAL and --quorum contradict":        {env: []string{"RLOCK_LOCAL=1"}, flags: "--quorum"},
		"--redis is empty":                           {system: "redis: s", flags: "--redis="},
		"RLOCK_LOCAL must be true or false":          {env: []string{"RLOCK_LOCAL=s3cret"}},
		"RLOCK_REDIS names 2 servers":                {env: []string{"RLOCK_REDIS=redis://:s3cret@a b"}},
		"needs three or more Redis servers, not 1":   {system: "redis: [a, b, c]\nquorum: true", flags: "--redis f"},
		"cannot read the config file missing.yaml":   {env: []string{"RLOCK_CONFIG=missing.yaml"}},
		"it is larger than 1 MiB":                    {system: strings.Repeat("#", textfile.MaxBytes+1)},
		`unknown key "ttl" in /`:                     {system: "ttl: 30"},
		`unknown key "tls.ca" in /`:                  {system: "tls:\n  ca: x"},
		`"redis" in /.*system.yaml must be text`:     {system: "redis:\n  host: x"},
		`"password" in /.*system.yaml must be text`:  {system: "password: 0123"},
		`"password" in /.*system.yaml has no value`:  {system: "password: #s3cret"},
		`"replicas" in /.*config.yaml must be a who`: {user: "replicas: -1", flags: "--local --replicas 0"},
		`"connect-timeout" in .* must be a duration`: {system: "connect-timeout: soon"},
		"system.yaml is not valid YAML":              {system: "password: *s3cret"},
		"more than one YAML document":                {system: "redis: a\n---\nprefix: b"},
		"near line 2, is not valid YAML":             {system: "redis: a\nredis: b"},
		"near line 1, is not valid YAML":             {system: "s3cret"},
	}
	for want, src := range tests {
		t.Run(want, func(t *testing.T) {
			_, err := src.load(t)
			if !errors.Is(err, ui.ErrUsage) || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestCostlyYAMLIsRefused(t *testing.T) {
	bomb := []byte("a0: &a0 [x, x]\n")
	for i := range 60 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for name, content := range map[string]string{
		"repeats": strings.Repeat("a: 1\n", 1000),
		"nesting": strings.Repeat("{a: ", 1000) + strings.Repeat("}", 1000),
		"items":   "{" + strings.Repeat("a,", 500_000),
		"aliases": string(bomb),
		"tags":    "%TAG !a! b\n---\nredis: !a!b c",
		"a cycle": "redis: &a [*a]",
	} {
		if _, err := parseFile("f", []byte(content)); !errors.Is(err, ui.ErrUsage) || !strings.Contains(err.Error(), errTooComplex.Error()) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
