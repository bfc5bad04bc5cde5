package connect

import (
	"errors"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func tcp(addrs ...string) endpoint { return endpoint{network: "tcp", addrs: addrs} }

var goodURLs = map[string]endpoint{
	"'redis://h/0/'\r\n":                             tcp("h:6379"),
	"tcp://h/0?db=0&socket_timeout=5&clientName=app": tcp("h:6379"),
	"redis://:a/b+c#=@h/1":                           {network: "tcp", addrs: []string{"h:6379"}, password: "a/b+c#=", db: 1},
	"redis://:100%@h":                                {network: "tcp", addrs: []string{"h:6379"}, password: "100%"},
	"redis://h?username=u&password=p&ssl=True":       {network: "tcp", addrs: []string{"h:6379"}, username: "u", password: "p", tls: true},
	"rediss://h?ssl_cert_reqs=CERT_REQUIRED":         {network: "tcp", addrs: []string{"h:6379"}, tls: true, verify: true},
	"tls://h?skip_verify=true":                       {network: "tcp", addrs: []string{"h:6379"}, tls: true, insecure: true},
	"redis+socket:///s?virtual_host=2":               {network: "unix", addrs: []string{"/s"}, db: 2},
	"cache":                                          tcp("cache:6379"),
	"redis:7000":                                     tcp("redis:7000"),
	"[::1]":                                          tcp("[::1]:6379"),
	"REDIS://Cache/":                                 tcp("cache:6379"),
	"valkey://[0::1]:7000":                           tcp("[::1]:7000"),
	"redis://[fe80::1%25eth0]:1":                     tcp("[fe80::1%eth0]:1"),
	"rediss://h/3":                                   {network: "tcp", addrs: []string{"h:6379"}, tls: true, db: 3},
	"valkeys://h?db=3":                               {network: "tcp", addrs: []string{"h:6379"}, tls: true, db: 3},
	"redis://u:a%2Fb:c@d,e+@h":                       {network: "tcp", addrs: []string{"h:6379"}, username: "u", password: "a/b:c@d,e+", passwordDecoded: true},
	"unix:///run/redis@1.sock":                       {network: "unix", addrs: []string{"/run/redis@1.sock"}},
	"unix://:p@/r.sock?db=2":                         {network: "unix", addrs: []string{"/r.sock"}, password: "p", db: 2},
	"redis+sentinel://a/main":                        {network: "tcp", addrs: []string{"a:26379"}, master: "main"},
	"rediss+sentinel://u:p@a:1,[::1],a:1/main/2?sentinel_username=su&sentinel_password=s+p": {
		network: "tcp", addrs: []string{"a:1", "[::1]:26379"}, tls: true, db: 2, master: "main",
		username: "u", password: "p", sentinelUsername: "su", sentinelPassword: "s+p",
	},
}

var badURLs = map[string]error{
	"redis://u:a@b/SECRET@h":              errEscape,
	"redis://:SECRET@h#me@example.com":    errEscape,
	"redis://:SECRET@h # me@example.com":  errComment,
	"redis://:SECRET@a,redis://:SECRET@b": errHosts,
	"redis://h?password=a&SECRET=b":       errOption,
	"redis://:a@h?password=SECRET":        errContradicts,
	"rediss://h?ssl=false":                errContradicts,
	"redis://h?keyPrefix=a":               errPrefix,
	"redis-cli -u redis://:SECRET@h":      errCLIWithURL,
	"redis-cli -h h -a SECRET":            errCLI,
	"export REDIS_URL=redis://:SECRET@h":  errAssignment,
	`{"host":"h","password":"SECRET"}`:    errJSON,
	"cmVkaXM6Ly86cEBo":                    errBase64,
	"redis-sentinel://a,b#m":              errSentinel,
	"redis://rediss://h":                  errTwoSchemes,
	"rediss://h/#insecure":                errFragment,
	"redis://${REDIS_HOST}:6379":          errPlaceholder,
	"":                                    errHost,
	"redis://":                            errHost,
	"redis://:6379":                       errHost,
	"redis://:SECRET@":                    errHost,
	"::1":                                 errHost,
	"a b":                                 errHost,
	"http://h":                            errHTTP,
	"u:SECRET@h":                          errScheme,
	"/run/redis.sock":                     errSocket,
	"unix+sentinel:///s":                  errScheme,
	"redis://a,b":                         errHosts,
	"redis://u:SECRET":                    errPort,
	"h:0":                                 errPort,
	"h:65536":                             errPort,
	"redis://u:123?SECRET@h":              errEscape,
	"redis://h/-1":                        errDatabase,
	"redis://h/1?db=2":                    errDatabase,
	"redis://h?sentinel_password=x":       errSentinelOnly,
	"redis+sentinel://a,b":                errMaster,
	"redis+sentinel://a,/m":               errHost,
	"unix://relative/redis.sock":          errSocket,
	"unix://":                             errSocket,
	"redis+sentinel://a/m?db=1&db=2":      errRepeated,
	"redis+sentinel://a/line%0Abreak/1":   errMaster,
}

func TestParse(t *testing.T) {
	for raw, want := range goodURLs {
		if got, err := parse(raw); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", raw, got, err, want)
		}
	}
	for raw, want := range badURLs {
		if _, err := parse(raw); !errors.Is(err, want) {
			t.Errorf("%s: got %v; want %v", raw, err, want)
		}
	}
}

func TestErrorsSayWhatToChange(t *testing.T) {
	for text, want := range map[string]string{
		"h:6380,password=SECRET/@=,ssl=True,abortConnect=False": "write rediss://h:6380 and",
		"h, user=u, password=SECRET":                            "write redis://USER@HOST:PORT and",
		"rediss://:SECRET@h?colour=red":                         `option "colour" is unknown`,
		"redis://h?ssl_cert_reqs=required":                      "does not ask for TLS",
		"redis-cli -h h -p 1 -a SECRET":                         "redis-cli command",
		"redis://a redis://b:0":                                 "number 2",
	} {
		_, err := Open(Settings{URLs: SplitURLs(text)})
		wantError(t, err, want)
	}
}

// shown returns all that Open gives for display.
func shown(raw string) string {
	servers, err := Open(Settings{URLs: []string{raw}})
	if err != nil {
		return err.Error()
	}
	defer servers[0].Close()
	return servers[0].Name + " " + strings.Join(servers[0].LoginHints, " ") + servers[0].Client.String()
}

func FuzzParse(f *testing.F) {
	for raw := range goodURLs {
		f.Add(raw)
	}
	for raw := range badURLs {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if text := shown(raw); strings.ContainsAny(text, "\r\n\x1b") {
			t.Errorf("%q is shown as %q", raw, text)
		}
	})
}

// Whatever a password holds, it is never shown, and once escaped it arrives intact.
func FuzzPassword(f *testing.F) {
	for _, around := range []string{"", "123/", "123?", "123#", "@", "@h/", "@/", "%", "://", ",", "[", "&db=", "&", "=", ",ssl=", "/", " ", "\n"} {
		f.Add(around, "")
		f.Add("", around)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		password := before + "hunter2" + after
		for _, form := range []string{
			"redis://u:*@h", "rediss://:*@h:1/2", "unix://:*@/s", "u:*@h", "redis://h?password=*", "h:1,password=*",
			"redis+sentinel://:*@a,b/m", "redis+sentinel://a/m?sentinel_password=*",
		} {
			if text := shown(strings.Replace(form, "*", password, 1)); strings.Contains(text, "hunter2") {
				t.Errorf("%s with %q is shown as %q", form, password, text)
			}
		}
		if e, err := parse("redis://" + url.UserPassword("", password).String() + "@h"); err != nil || e.password != password {
			t.Errorf("%q arrives as %q, %v", password, e.password, err)
		}
	})
}

func TestWithoutPasswords(t *testing.T) {
	for url, want := range map[string]string{
		"redis://:p/w@h?ssl=true":   "redis://h?ssl=true",
		"tcp://h?Auth=pw":           "tcp://h",
		"host:1":                    "host:1",
		"redis://:pw@host/2":        "redis://host/2",
		"rediss://me:p@w:d@[::1]":   "rediss://me@[::1]",
		"unix://me:pw@/a.sock?db=1": "unix://me@/a.sock?db=1",
		"unix:///run/a@b.sock":      "unix:///run/a@b.sock",
		"redis+sentinel://:pw@a,b/m?sentinel%5Fpassword=pw&sentinel_username=u": "redis+sentinel://a,b/m?sentinel_username=u",
	} {
		if got := WithoutPasswords(url); got != want {
			t.Errorf("%s became %s; want %s", url, got, want)
		}
	}
}
