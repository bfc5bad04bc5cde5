package connect

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Unquote removes what env files, editors and secret stores leave around a value: white space and a pair of quotes.
func Unquote(text string) string {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if last := len(text) - 1; last > 0 && text[0] == text[last] && strings.ContainsAny(text[:1], `"'`) {
		if inner := text[1:last]; !strings.Contains(inner, text[:1]) {
			return strings.TrimSpace(inner)
		}
	}
	return text
}

// SplitURLs splits a list at white space, not at commas, which a Sentinel URL has.
// Text that is one thing with spaces in it stays whole, so that its error can say what it is.
func SplitURLs(text string) []string {
	text = Unquote(text)
	urls := strings.Fields(text)
	malformed := func(url string) bool { _, err := parse(url); return err != nil }
	if len(urls) > 1 && regexp.MustCompile(cliCommand).MatchString(text) || strings.Count(text, "://") < 2 && slices.ContainsFunc(urls, malformed) {
		return []string{text}
	}
	return urls
}

var (
	errCLIWithURL  = errors.New("it is a redis-cli command; give only the URL after -u, and start it with rediss:// if the command has --tls")
	errCLI         = errors.New("it is a redis-cli command; write redis://[USER@]HOST:PORT[/DB], or rediss:// for --tls, and put the password in RLOCK_PASSWORD or a password file")
	errAssignment  = errors.New("it starts with NAME=; give only the URL that follows")
	errJSON        = errors.New("it is JSON; write redis://[USER@]HOST:PORT from its fields, and put the password in RLOCK_PASSWORD or a password file")
	errBase64      = errors.New("it is still encoded in base64; decode it first")
	errHTTP        = errors.New("it is an HTTP address; give the provider's Redis endpoint, which starts with redis:// or rediss://")
	errSentinel    = errors.New("for Sentinel, write redis+sentinel://HOST1,HOST2/MASTER[/DB]")
	errTwoSchemes  = errors.New("it has its scheme twice")
	errComment     = errors.New("it ends in a comment, which the env file has kept; remove it")
	errFragment    = errors.New("in place of #insecure, write ?skip_verify=true")
	errPlaceholder = errors.New("it has a variable or a placeholder that was never filled in")
)

const cliCommand = `^(\$ )?(\S*/)?(redis|valkey)-cli\s`

// lookalikes are what people paste for a URL, with what to change. The first match counts.
var lookalikes = []struct {
	pattern string
	err     error
}{
	{cliCommand + `.*://`, errCLIWithURL},
	{cliCommand, errCLI},
	{`^(export )?\w+ ?[=:] ?["']?[a-z+]+://`, errAssignment},
	{`^\{\s*"`, errJSON},
	{`^https?://`, errHTTP},
	{`^(rediss?-)?sentinel://`, errSentinel},
	{`^\w+://(redis|valkey)s?://`, errTwoSchemes},
	{`[,;]\s*(redis|valkey)s?://`, errHosts},
	{`\s#`, errComment},
	{`#insecure$`, errFragment},
	{`^/[^@]*$`, errSocket},
	{`(\$[{(A-Z]|\{\{|<[\w -]+>)[^@]*$`, errPlaceholder},
}

// diagnose returns a better error than parse has, or nil, for text that is not one of our URLs.
func diagnose(text string) error {
	if err := diagnoseStackExchange(text); err != nil {
		return err
	}
	for _, l := range lookalikes {
		if regexp.MustCompile(l.pattern).MatchString(text) {
			return l.err
		}
	}
	return nil
}

// diagnoseStackExchange recognises "host:6380,password=...,ssl=True", which Azure hands out.
func diagnoseStackExchange(text string) error {
	has := func(pattern string) bool { return regexp.MustCompile(`(?i),\s*` + pattern).MatchString(text) }
	first, _, _ := strings.Cut(text, ",")
	if strings.ContainsAny(first, "@?") || !has(`(password|user|ssl|abortConnect|defaultDatabase|serviceName)\s*=`) {
		return nil
	}
	if has(`serviceName\s*=`) {
		return errSentinel
	}
	scheme, user, addr, db := "redis", "", "HOST:PORT", ""
	if has(`ssl\s*=\s*true`) {
		scheme = "rediss"
	}
	if has(`user\s*=`) {
		user = "USER@"
	}
	if e, err := parseURL(first); err == nil && strings.Contains(first, ":") { // with no port, StackExchange has defaults of its own
		addr = e.addrs[0]
	}
	if has(`defaultDatabase\s*=`) {
		db = "/DB"
	}
	return fmt.Errorf("it is a StackExchange.Redis connection string; write %s://%s%s%s and put the password in RLOCK_PASSWORD or a password file", scheme, user, addr, db)
}

// isBase64URL catches a secret that was encoded once too often. It could pass for a host name, and be shown.
func isBase64URL(text string) bool {
	decoded, _ := base64.StdEncoding.DecodeString(text) // the start is enough
	return bytes.Contains(decoded, []byte("://"))
}
