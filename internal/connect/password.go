package connect

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/textfile"
)

// ReadPassword returns the password in a file. Its errors leave out the path.
func ReadPassword(path string) (string, error) {
	password, err := textfile.ReadLine(path)
	if err == nil && password == "" {
		return "", errors.New("it is empty")
	}
	return password, err
}

// A passwordSource is the password for URLs that have none. It follows its file, if it has one.
type passwordSource struct {
	path string

	mu   sync.Mutex
	last string
}

func (s Settings) passwordSource() (*passwordSource, error) {
	source := &passwordSource{path: s.PasswordFile, last: s.Password}
	if source.path != "" && source.last == "" {
		var err error
		if source.last, err = ReadPassword(source.path); err != nil {
			return nil, fmt.Errorf("cannot use the password file: %w", err)
		}
	}
	return source, nil
}

// current reads the file anew. It keeps the last good password while the file is missing
// or empty, as it may be during a rotation, and for a pipe, which can be read only once.
func (p *passwordSource) current() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if info, err := os.Stat(p.path); err == nil && info.Mode().IsRegular() {
		if password, err := ReadPassword(p.path); err == nil {
			p.last = password
		}
	}
	return p.last
}

// setLogin puts the credentials in options, so that the copies for a Cluster's nodes have them too.
func setLogin(options *redis.Options, e endpoint, fallback *passwordSource) {
	options.Username, options.Password = e.username, cmp.Or(e.password, fallback.last)
	if e.password == "" && fallback.path != "" {
		options.CredentialsProvider = func() (string, string) { return e.username, fallback.current() }
	}
}

const placeholder = `^(\$\{?[A-Z_]+\}?|<.*>|\{\{.*\}\}|\*+)$`

// loginHints names likely slips in a login. Each may also be meant, so none is an error or is corrected.
func loginHints(e endpoint, password string) (hints []string) {
	switch {
	case password == "" && e.username != "":
		hints = append(hints, "the URL has a user but no password; a password alone comes after a colon, as in redis://:PASSWORD@HOST")
	case password != strings.TrimSpace(password):
		hints = append(hints, "the password has a space at one end, which counts as part of it")
	case password != Unquote(password):
		hints = append(hints, "the password is in quotes, which count as part of it; env files such as Docker's do not remove them")
	case password != "" && regexp.MustCompile(placeholder).MatchString(password):
		hints = append(hints, "the password looks like a placeholder that was never filled in")
	}
	if e.passwordDecoded {
		hints = append(hints, "the password in the URL was percent-decoded; if it really has a %, write that as %25")
	}
	return hints
}
