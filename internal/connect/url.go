package connect

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// An endpoint is what one URL says.
type endpoint struct {
	network            string
	addrs              []string // the server's, or its sentinels'
	tls                bool
	db                 int
	username, password string

	master                             string // set only under Sentinel
	sentinelUsername, sentinelPassword string
}

// No error quotes the URL: in a malformed one, any part may be a piece of the password.
var (
	errScheme   = errors.New("it must be host[:port], or start with redis://, rediss://, valkey://, valkeys://, unix://, redis+sentinel:// or rediss+sentinel://")
	errEscape   = errors.New("special characters in a user name, password or parameter must be percent-encoded, such as %2F for / and %40 for @")
	errHost     = errors.New("the host is missing or malformed (an IPv6 address needs brackets)")
	errHosts    = errors.New("only a redis+sentinel:// URL can have several hosts")
	errPort     = errors.New("the port must be a number from 1 to 65535")
	errDatabase = errors.New("the database must be a number, given once")
	errMaster   = errors.New("the primary's name must follow the sentinels, as in redis+sentinel://host1,host2/NAME")
	errSocket   = errors.New("a socket needs an absolute path, as in unix:///run/redis.sock")
	errQuery    = errors.New("the only parameters are db and, for Sentinel, sentinel_username and sentinel_password, each given once")
)

// urlParts is a URL cut into pieces, which are still percent-encoded.
type urlParts struct {
	scheme             string // "" for a bare host
	authority          string // the user name, password and hosts together
	username, password string
	hosts, path, query string // the path has its first slash
}

// split does not use net/url, which takes neither a list of hosts nor any
// notice of a password that has spilled into the path.
func split(raw string) (u urlParts) {
	rest := raw
	if scheme, after, ok := strings.Cut(raw, "://"); ok {
		u.scheme, rest = scheme, after
	}
	rest, u.query, _ = strings.Cut(rest, "?")
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(authority, "@")
	u.username, u.password, _ = strings.Cut(authority[:max(at, 0)], ":")
	u.authority, u.hosts, u.path = authority, authority[at+1:], rest[len(authority):]
	return u
}

// WithoutPasswords returns a URL that Open has accepted, fit to be shown.
func WithoutPasswords(raw string) string {
	u := split(raw)
	if u.scheme == "" {
		return u.hosts
	}
	harmless := slices.DeleteFunc(strings.Split(u.query, "&"), func(parameter string) bool {
		return !strings.HasPrefix(parameter, "db=") && !strings.HasPrefix(parameter, "sentinel_username=")
	})
	return u.scheme + "://" + strings.TrimPrefix(u.username+"@", "@") + u.hosts + u.path + strings.TrimSuffix("?"+strings.Join(harmless, "&"), "?")
}

func parse(raw string) (endpoint, error) {
	u := split(raw)
	if u.scheme == "" && strings.ContainsAny(raw, "@/?") {
		return endpoint{}, errScheme
	}
	e := endpoint{network: "tcp"}
	scheme, sentinel := strings.CutSuffix(strings.ToLower(cmp.Or(u.scheme, "redis")), "+sentinel")
	switch {
	case scheme == "redis", scheme == "valkey":
	case scheme == "rediss", scheme == "valkeys":
		e.tls = true
	case scheme == "unix" && !sentinel:
		e.network = "unix"
	default:
		return endpoint{}, errScheme
	}

	hosts, path := u.hosts, strings.TrimPrefix(u.path, "/")
	if strings.Contains(raw, "#") || strings.Contains(u.query, "@") || u.authority != "" && strings.Contains(path, "@") {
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
	if err := cmp.Or(err, e.setUser(u.username, u.password), e.setParameters(u.query, db)); err != nil {
		return endpoint{}, err
	}
	return e, nil
}

func (e *endpoint) setUser(username, password string) error {
	var err1, err2 error
	e.username, err1 = url.PathUnescape(username)
	e.password, err2 = url.PathUnescape(password)
	if err1 != nil || err2 != nil {
		return errEscape
	}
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

func (e *endpoint) setParameters(query, db string) error {
	parameters, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B")) // a + in a password is not a space
	if err != nil {
		return errEscape
	}
	for key, values := range parameters {
		switch {
		case len(values) > 1:
			return errQuery
		case key == "db" && db != "":
			return errDatabase
		case key == "db":
			db = values[0]
		case key == "sentinel_username" && e.master != "":
			e.sentinelUsername = values[0]
		case key == "sentinel_password" && e.master != "":
			e.sentinelPassword = values[0]
		default:
			return errQuery
		}
	}
	number, err := strconv.ParseUint(cmp.Or(db, "0"), 10, 31)
	if err != nil {
		return errDatabase
	}
	e.db = int(number)
	return nil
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
