package lock

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// Defaults and limits. Input past a limit is refused with [ErrInvalid].
const (
	DefaultTTL = time.Minute
	MinTTL     = 100 * time.Millisecond
	MaxTTL     = 10 * 365 * 24 * time.Hour // also the longest OncePer

	MaxNameBytes    = 512
	MaxTokenBytes   = 256
	MaxDetailsBytes = 4096 // of command, reason and labels together
)

// Options describe one request for a lock. The zero value asks for an exclusive
// lock that renews itself.
type Options struct {
	// TTL is the lease: how long the lock outlives a holder that has died.
	// It does not bound the work. The default is [DefaultTTL].
	TTL time.Duration
	// Grace is how long before an unrenewed lease runs out that its context ends.
	// The default is a second, and it is never more than a third of the lease.
	Grace time.Duration
	// Detached locks are not renewed, and end after TTL unless their token extends
	// or releases them, from any process. They need an explicit TTL. Their
	// lease's context knows nothing of extensions.
	Detached bool
	// Token replaces the random one. Asking again with the same token succeeds and
	// leaves one holder, so it must be unique to one job.
	Token string

	// Shared holders exclude exclusive ones, but not each other.
	Shared bool
	// Limit makes the lock a pool of so many slots. See [Lease.Slot].
	Limit int
	// Compat shares an exclusive lock with clients that store a deadline in the key.
	Compat Compat

	// OncePer grants the lock once a period, by Redis's clock. A call that is more
	// than a tenth of the period early fails with [ErrNotDue].
	OncePer time.Duration
	// RetryFailed gives the period back if the work fails or its holder dies.
	RetryFailed bool

	// Command, Reason and Labels tell others what the lock is held for.
	// Command defaults to the name of this program.
	Command string
	Reason  string
	Labels  map[string]string

	// Within lists the tokens of leases that this call's caller is working under.
	// A call that would wait for one of them fails with [ErrInvalid] at once.
	Within []string
	// Waiting, if set, is told about the queue every second or two during a wait.
	Waiting func(Queue)
}

// Compat names a protocol in which the key holds its own deadline, and is taken
// with SETNX or, once that has passed, GETSET.
type Compat string

// The units that such a deadline comes in.
const (
	DeadlineMillis  Compat = "deadline-ms"
	DeadlineSeconds Compat = "deadline-s"
)

// Validate returns what a request with these options for the named lock would be refused for, if anything.
func (o Options) Validate(name string) error {
	invalid := func(format string, args ...any) error { return errorOf(ErrInvalid, format, args...) }
	switch {
	case o.Detached && o.TTL == 0:
		return invalid("a detached lock needs a TTL")
	case o.Grace < 0:
		return invalid("the grace period is negative")
	case o.Limit < 0:
		return invalid("the limit is negative")
	case o.Shared && o.Limit > 0:
		return invalid("a lock cannot be both shared and limited")
	case o.Compat != "" && o.Compat != DeadlineMillis && o.Compat != DeadlineSeconds:
		return invalid("unknown protocol %q: use %s or %s", o.Compat, DeadlineMillis, DeadlineSeconds)
	case o.Compat != "" && (o.Shared || o.Limit > 0):
		return invalid("a %s lock cannot be shared or limited", o.Compat)
	case o.OncePer != 0 && (o.OncePer < time.Millisecond || o.OncePer > MaxTTL):
		return invalid("the period must be between 1ms and 10 years")
	case o.RetryFailed && o.OncePer == 0:
		return invalid("retrying a failed run needs a period")
	}
	size := len(o.Command) + len(o.Reason)
	for key, value := range o.Labels {
		size += len(key) + len(value)
	}
	return cmp.Or(checkName(name), checkTTL(o.TTL), checkDetails(size), checkLength("token", len(o.Token), MaxTokenBytes))
}

func checkTTL(ttl time.Duration) error {
	if ttl != 0 && (ttl < MinTTL || ttl > MaxTTL) {
		return errorOf(ErrInvalid, "the TTL must be between %v and 10 years", MinTTL)
	}
	return nil
}

func checkToken(token string) error {
	if token == "" {
		return errorOf(ErrInvalid, "the token is empty")
	}
	return checkLength("token", len(token), MaxTokenBytes)
}

func checkDetails(size int) error {
	return checkLength("text of the reason and labels", size, MaxDetailsBytes)
}

func checkLength(what string, length, limit int) error {
	if length > limit {
		return errorOf(ErrInvalid, "the %s is %d bytes long; the limit is %d", what, length, limit)
	}
	return nil
}

// The flags in an entry's terms; lua/entry.lua has the same.
const (
	flagDetached    = "d"
	flagRetryFailed = "r"
	flagRecorded    = "h"
	flagMillis      = "m"
	flagSeconds     = "s"
)

const sharedLimit = -1

// plain reports whether the result of [Options.terms] is exclusive, with no period and no flags.
func plain(terms string) bool {
	return strings.HasPrefix(terms, "0 ") && strings.HasSuffix(terms, " 0 -")
}

// terms returns the start of an entry's terms, up to the id of the call.
func (o Options) terms(recorded bool) string {
	limit := o.Limit
	if o.Shared {
		limit = sharedLimit
	}
	flag := func(set bool, letter string) string {
		if set {
			return letter
		}
		return ""
	}
	flags := flag(o.Detached, flagDetached) + flag(o.RetryFailed, flagRetryFailed) + flag(recorded, flagRecorded) +
		flag(o.Compat == DeadlineMillis, flagMillis) + flag(o.Compat == DeadlineSeconds, flagSeconds)
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	return strconv.Itoa(limit) + " " + millis(o.TTL) + " " + millis(o.OncePer) + " " + cmp.Or(flags, "-")
}
