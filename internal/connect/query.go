package connect

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	errRepeated = errors.New("an option is given twice")
	errOption   = errors.New("it has an unknown option; if that is part of a password, write & as %26")
)

// ignoredOptions tune other clients' pools, timeouts and decoding. None of them
// says which server is reached, as whom, or with less protection than rlock gives.
var ignoredOptions = strings.Fields(`
	timeout connecttimeout connectiontimeout commandtimeout dialtimeout readtimeout writetimeout readwritetimeout
	sockettimeout socketconnecttimeout socketkeepalive keepalive tcpkeepalive nodelay healthcheckinterval
	retryontimeout retryonerror retryinterval maxretries maxretriesperrequest minretrybackoff maxretrybackoff maxredirects
	poolsize poolfifo pooltimeout maxconnections minidleconns maxidleconns maxactiveconns idletimeout
	connmaxidletime connmaxlifetime persistent lazy lazyconnect enablereadycheck enableofflinequeue abortconnect
	protocol encoding encodingerrors decoderesponses clientname connectionname libname libversion libraryname libraryversion
	family sslcheckhostname visibilitytimeout`)

// optionSynonyms maps other clients' names to the ones in setOption.
var optionSynonyms = map[string]string{
	"database": "db", "dbindex": "db", "virtualhost": "db",
	"user": "username", "auth": "password",
	"ssl":        "tls",
	"verifypeer": "sslcertreqs", "rejectunauthorized": "sslcertreqs",
	"insecure": "skipverify", "insecureskipverify": "skipverify",
}

// optionKey gives one spelling for socket_timeout, socketTimeout and the like, and for synonyms.
func optionKey(escaped string) string {
	key := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(printable(escaped)))
	return cmp.Or(optionSynonyms[key], key)
}

func isPasswordOption(option string) bool {
	name, _, _ := strings.Cut(option, "=")
	return strings.HasSuffix(optionKey(name), "password")
}

func isOptionName(name string) bool {
	return regexp.MustCompile(`^[A-Za-z][\w.\[\]-]{0,39}$`).MatchString(name)
}

// setOptions applies the query. db is the database that the path names, if any.
func (e *endpoint) setOptions(query, db string) error {
	seen := map[string]bool{}
	afterPassword := false // what follows may be the rest of it, and must not be shown
	for option := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, escaped, _ := strings.Cut(option, "=")
		value, err := url.PathUnescape(escaped) // a + in a password is not a space
		key := optionKey(name)
		switch {
		case err != nil:
			return errEscape
		case seen[key]:
			return errRepeated
		case key == "db" && db != "" && db != value:
			return errDatabase
		case key == "db":
			db = value
		default:
			err = e.setOption(key, value)
		}
		if err != nil && !afterPassword && isOptionName(name) {
			return fmt.Errorf("the option %q %w", name, err)
		} else if err != nil {
			return errOption
		}
		seen[key], afterPassword = true, afterPassword || isPasswordOption(option)
	}
	number, err := strconv.ParseUint(cmp.Or(db, "0"), 10, 31)
	if err != nil {
		return errDatabase
	}
	e.db = int(number)
	return nil
}

// These finish a sentence that starts with an option's name.
var (
	errUnknown      = errors.New("is unknown; remove it")
	errSwitch       = errors.New("must be true or false")
	errContradicts  = errors.New("contradicts the rest of the URL")
	errSentinelOnly = errors.New("needs a redis+sentinel:// URL")
	errPrefix       = errors.New("is not read from a URL; give the prefix as a setting of its own")
)

func (e *endpoint) setOption(key, value string) (err error) {
	switch key {
	case "username":
		return setOnce(&e.username, value)
	case "password":
		return setOnce(&e.password, value)
	case "sentinelusername":
		return e.setForSentinels(&e.sentinelUsername, value)
	case "sentinelpassword":
		return e.setForSentinels(&e.sentinelPassword, value)
	case "tls":
		return e.setTLS(value)
	case "sslcertreqs":
		e.verify, err = parseVerification(value)
		e.insecure = !e.verify
	case "skipverify":
		e.insecure, err = parseSwitch(value)
	case "sslcacerts":
		e.files.ca = value
	case "sslcertfile":
		e.files.cert = value
	case "sslkeyfile":
		e.files.key = value
	case "prefix", "keyprefix", "namespace": // ignored, it would quietly mean another lock
		return errPrefix
	default:
		if !slices.Contains(ignoredOptions, key) {
			return errUnknown
		}
	}
	return err
}

func setOnce(field *string, value string) error {
	if *field != "" && *field != value {
		return errContradicts
	}
	*field = value
	return nil
}

func (e *endpoint) setForSentinels(field *string, value string) error {
	if e.master == "" {
		return errSentinelOnly
	}
	*field = value
	return nil
}

func (e *endpoint) setTLS(value string) error {
	on, err := parseSwitch(value)
	if err == nil && (e.tls && !on || on && e.network == "unix") {
		return errContradicts
	}
	e.tls = on
	return err
}

// parseVerification reads the words of Python's ssl module and of Lettuce. For a client, "optional" means "required".
func parseVerification(value string) (bool, error) {
	switch strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(value), "ssl."), "cert_") {
	case "required", "optional", "full", "ca", "true", "1", "2":
		return true, nil
	case "none", "false", "0":
		return false, nil
	}
	return false, errors.New("must be required or none")
}

func parseSwitch(value string) (bool, error) {
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, errSwitch
	}
	return on, nil
}
