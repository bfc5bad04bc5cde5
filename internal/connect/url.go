package connect

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// An endpoint is what one URL says.
type endpoint struct {
	network            string
	addrs              []string // the server's, or its sentinels'
	db                 int
	username, password string
	passwordDecoded    bool // it had percent signs

	tls              bool
	verify, insecure bool // an option asks for certificates to be checked, or not
	files            tlsFiles

	master                             string // set only under Sentinel
	sentinelUsername, sentinelPassword string
}

// No error quotes the URL: in a malformed one, any part may be a piece of the password.
var (
	errScheme   = errors.New("it must be host[:port], or start with redis://, rediss://, valkey://, valkeys://, unix://, redis+sentinel:// or rediss+sentinel://")
	errEscape   = errors.New("special characters in a user name, password or parameter must be percent-encoded, such as %2F for / and %40 for @; or put the password in RLOCK_PASSWORD or a password file")
	errHost     = errors.New("the host is missing or malformed (an IPv6 address needs brackets)")
	errHosts    = errors.New("only a redis+sentinel:// URL can have several hosts; for a Cluster name any one node, and for a quorum give each server a URL of its own")
	errPort     = errors.New("the port must be a number from 1 to 65535")
	errDatabase = errors.New("the database must be a number, given once")
	errMaster   = errors.New("the primary's name must follow the sentinels, as in redis+sentinel://host1,host2/NAME")
	errSocket   = errors.New("a socket needs an absolute path, as in unix:///run/redis.sock")
)

// urlParts is a URL cut into pieces, which are still percent-encoded.
type urlParts struct {
	scheme             string // "" for a bare host
	authority          string // the user name, password and hosts together
	username, password string
	hosts, path, query string // the path has its first slash
}

// plainLogin matches USER:PASSWORD@ where nothing else can be meant, even if the
// password has a bare / or #, as one in base64 often has.
var plainLogin = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^:/@#\s]*:[^:@\s]*@`) })

// The schemes that other clients use are taken too.
var (
	plainSchemes  = []string{"redis", "valkey", "tcp"}
	tlsSchemes    = []string{"rediss", "valkeys", "tls", "redis+tls", "redis+ssl"}
	socketSchemes = []string{"unix", "redis+unix", "redis+socket", "redis-socket"}
)

// split does not use net/url, which takes neither a list of hosts nor any
// notice of a password that has spilled into the path.
func split(raw string) (u urlParts) {
	rest := raw
	if scheme, after, ok := strings.Cut(raw, "://"); ok {
		u.scheme, rest = scheme, after
	}
	rest, u.query, _ = strings.Cut(rest, "?")
	authority, _, _ := strings.Cut(rest, "/")
	if login := plainLogin().FindString(rest); login != "" && strings.Count(rest, "@") == 1 && !slices.Contains(socketSchemes, strings.ToLower(u.scheme)) {
		hosts, _, _ := strings.Cut(rest[len(login):], "/")
		authority = login + hosts
	}
	at := strings.LastIndex(authority, "@")
	u.username, u.password, _ = strings.Cut(authority[:max(at, 0)], ":")
	u.authority, u.hosts, u.path = authority, authority[at+1:], rest[len(authority):]
	return u
}

// ambiguous reports whether a piece of the password may have been taken for something else, or the reverse.
func (u urlParts) ambiguous() bool {
	afterLogin := strings.TrimPrefix(u.authority, plainLogin().FindString(u.authority))
	return strings.Contains(afterLogin+u.path+u.query, "#") ||
		strings.Contains(u.authority, "#") && afterLogin != u.hosts ||
		strings.Contains(u.query, "@") ||
		u.authority != "" && strings.Contains(u.path, "@")
}

// WithoutPasswords returns a URL that Open has accepted, fit to be shown.
func WithoutPasswords(raw string) string {
	u := split(Unquote(raw))
	if u.scheme == "" {
		return u.hosts
	}
	harmless := slices.DeleteFunc(strings.Split(u.query, "&"), isPasswordOption)
	return u.scheme + "://" + strings.TrimPrefix(u.username+"@", "@") + u.hosts + u.path + strings.TrimSuffix("?"+strings.Join(harmless, "&"), "?")
}

// parse reads a URL as people paste it.
func parse(raw string) (endpoint, error) {
	text := Unquote(raw)
	if isBase64URL(text) {
		return endpoint{}, errBase64
	}
	e, err := parseURL(text)
	if err != nil {
		return endpoint{}, cmp.Or(diagnose(text), err)
	}
	return e, nil
}

func parseURL(raw string) (endpoint, error) {
	u := split(raw)
	if u.scheme == "" && strings.ContainsAny(raw, "@/?") {
		return endpoint{}, errScheme
	}
	e := endpoint{network: "tcp"}
	scheme, sentinel := strings.CutSuffix(strings.ToLower(cmp.Or(u.scheme, "redis")), "+sentinel")
	switch {
	case slices.Contains(plainSchemes, scheme):
	case slices.Contains(tlsSchemes, scheme):
		e.tls = true
	case slices.Contains(socketSchemes, scheme) && !sentinel:
		e.network = "unix"
	default:
		return endpoint{}, errScheme
	}

	hosts, path := u.hosts, strings.TrimPrefix(u.path, "/")
	if u.ambiguous() {
		return endpoint{}, errEscape
	}

	var err error
	var db string
	switch {
	case e.network == "unix":
		err = e.setSocket(hosts, path)
	case sentinel:
		path, db, _ = strings.Cut(path, "/")
		err = cmp.Or(e.setHosts(hosts, "26379"), e.setMaster(path))
	case strings.Contains(hosts, ","):
		err = errHosts
	default:
		db, err = path, e.setHosts(hosts, "6379")
	}
	if err := cmp.Or(err, e.setUser(u.username, u.password), e.setOptions(u.query, strings.TrimSuffix(db, "/"))); err != nil {
		return endpoint{}, err
	}
	return e, nil
}

func (e *endpoint) setUser(username, password string) (err error) {
	if e.username, err = url.PathUnescape(username); err != nil {
		return errEscape
	}
	if e.password, err = url.PathUnescape(password); err != nil {
		e.password = password // it was never encoded
	}
	e.passwordDecoded = e.password != password
	return nil
}

func (e *endpoint) setSocket(host, escaped string) error {
	socket := printable(escaped)
	if host != "" || socket == "" {
		return errSocket
	}
	e.addrs = []string{"/" + socket}
	return nil
}

func (e *endpoint) setMaster(escaped string) error {
	if e.master = printable(escaped); e.master == "" {
		return errMaster
	}
	return nil
}

// printable unescapes a part of the path. It returns "" for one unfit for messages.
func printable(escaped string) string {
	text, err := url.PathUnescape(escaped)
	if err != nil || strings.ContainsFunc(text, unicode.IsControl) {
		return ""
	}
	return text
}

func (e *endpoint) setHosts(hosts, defaultPort string) error {
	for hostPort := range strings.SplitSeq(hosts, ",") {
		if !strings.Contains(hostPort, ":") || strings.HasSuffix(hostPort, "]") {
			hostPort += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(hostPort)
		if host = canonicalHost(host); err != nil || host == "" {
			return errHost
		}
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return errPort
		}
		if addr := net.JoinHostPort(host, strconv.FormatUint(number, 10)); !slices.Contains(e.addrs, addr) {
			e.addrs = append(e.addrs, addr)
		}
	}
	return nil
}

// canonicalHost returns "" for what is neither an IP address nor a host name.
func canonicalHost(escaped string) string {
	host := printable(escaped)
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	if host = strings.ToLower(host); strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return ""
	}
	return host
}

func (e endpoint) name() string {
	name := strings.Join(e.addrs, ",")
	if e.master != "" {
		name += "/" + e.master
	}
	if e.db != 0 {
		name += " (db " + strconv.Itoa(e.db) + ")"
	}
	return name
}

// sameServer goes by spelling alone. Two databases of one server are the same server.
func (e endpoint) sameServer(other endpoint) bool {
	return e.master == other.master && slices.ContainsFunc(e.addrs, func(a string) bool {
		return slices.ContainsFunc(other.addrs, func(b string) bool { return identity(a) == identity(b) })
	})
}

func identity(addr string) string {
	if host, port, _ := net.SplitHostPort(addr); host == "localhost" || host == "::1" {
		return "127.0.0.1:" + port
	}
	return path.Clean(addr)
}
