package lock

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// Defaults and limits. Input past a limit is refused with [ErrInvalid].
const (
	DefaultTTL = time.Minute
	MinTTL     = 100 * time.Millisecond
	MaxTTL     = 10 * 365 * 24 * time.Hour // also the longest turn

	MaxNameBytes    = 512
	MaxTokenBytes   = protocol.MaxValueBytes // also the longest key of a turn
	MaxDetailsBytes = 4096                   // of command, reason and labels together; also of the names of slots, and of an origin
	MaxPriority     = 1_000_000_000          // either way
	MaxLocks        = 100                    // in one request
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
	// Slots makes it a pool with these names. All callers must give the same list. See [Lease.SlotName].
	Slots []string
	// Compat shares an exclusive lock with clients that store a deadline in the key.
	Compat Compat
	// Also names more locks to take on the same terms. All are taken in sorted order, so callers cannot deadlock.
	// The caller gets all or none, and losing one ends the lease. Its fence, slot and turn are the first lock's.
	Also []string

	// MaxWait bounds the wait for a busy lock, and nothing else. By default only the context does.
	MaxWait time.Duration
	// Priority puts a waiter ahead of those with a lower one. It never disturbs a holder.
	Priority int
	// Supersede sends away earlier waiters that also set it. They fail with a [BusyError].
	Supersede bool

	// Turn grants the lock only if nobody has taken this turn. Others fail with a [NotDueError].
	Turn Turn
	// OncePer is short for the Turn that [Period] gives for the present moment in the local zone.
	OncePer time.Duration
	// RetryFailed gives the turn back if the work fails or its holder dies. [ErrNotDue] then means that the
	// turn has succeeded: while it is under way, the lock is busy. A turn with a key implies it.
	RetryFailed bool
	// Again grants the lock although the turn is taken.
	Again bool

	// Command, Reason and Labels tell others what the lock is held for.
	// Command defaults to the name of this program.
	Command string
	Reason  string
	Labels  map[string]string
	// Origin is kept with the lock and its history, for an owner that has mislaid its token to know it by.
	Origin string

	// Within lists the tokens of leases that this call's caller is working under. A call that would wait
	// for one of them fails with [ErrInvalid] at once. Leases whose context the call's descends from need no listing.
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
	counted := o.Limit > 0 || len(o.Slots) > 0
	switch {
	case o.Detached && o.TTL == 0:
		return invalid("a detached lock needs a TTL")
	case o.Grace < 0:
		return invalid("the grace period is negative")
	case o.MaxWait < 0:
		return invalid("the longest wait is negative")
	case o.Limit < 0:
		return invalid("the limit is negative")
	case o.Shared && counted:
		return invalid("a lock cannot be both shared and limited")
	case o.Limit > 0 && len(o.Slots) > 0:
		return invalid("a pool has either a limit or named slots")
	case o.Compat != "" && o.Compat != DeadlineMillis && o.Compat != DeadlineSeconds:
		return invalid("unknown protocol %q: use %s or %s", o.Compat, DeadlineMillis, DeadlineSeconds)
	case o.Compat != "" && (o.Shared || counted):
		return invalid("a %s lock cannot be shared or limited", o.Compat)
	case o.Priority < -MaxPriority || o.Priority > MaxPriority:
		return invalid("the priority must be between %d and %d", -MaxPriority, MaxPriority)
	case len(o.Also) >= MaxLocks:
		return invalid("%d locks are asked for at once; the limit is %d", len(o.Also)+1, MaxLocks)
	}
	size := len(o.Command) + len(o.Reason)
	for key, value := range o.Labels {
		size += len(key) + len(value)
	}
	err := cmp.Or(checkName(name), checkTTL(o.TTL), checkDetails(size), checkSlots(o.Slots), o.checkTurn(),
		checkLength("token", len(o.Token), MaxTokenBytes), checkLength("origin", len(o.Origin), MaxDetailsBytes))
	for _, other := range o.Also {
		err = cmp.Or(err, checkName(other))
	}
	return err
}

func checkName(name string) error {
	switch {
	case name == "":
		return invalid("the lock name is empty")
	case len(name) > MaxNameBytes:
		return checkLength("lock name", len(name), MaxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		return invalid("the lock name %q has control characters", name)
	case strings.Contains(name, protocol.CompanionMark):
		return invalid("the lock name %q contains %q, which marks rlock's own keys", name, protocol.CompanionMark)
	}
	return nil
}

func checkTTL(ttl time.Duration) error {
	if ttl != 0 && (ttl < MinTTL || ttl > MaxTTL) {
		return invalid("the TTL must be between %v and 10 years", MinTTL)
	}
	return nil
}

func checkToken(token string) error {
	if token == "" {
		return invalid("the token is empty")
	}
	return checkLength("token", len(token), MaxTokenBytes)
}

func checkSlots(slots []string) error {
	if err := checkLength("list of slots", len(strings.Join(slots, ",")), MaxDetailsBytes); err != nil {
		return err
	}
	for i, slot := range slots {
		if slot == "" || strings.Contains(slot, ",") || strings.ContainsFunc(slot, unicode.IsControl) {
			return invalid("the name of slot %d is empty, or has a comma or a control character", i+1)
		} else if slices.Contains(slots[:i], slot) {
			return invalid("the slot %q is named twice", slot)
		}
	}
	return nil
}

func checkDetails(size int) error {
	return checkLength("text of the reason and labels", size, MaxDetailsBytes)
}

func checkLength(what string, length, limit int) error {
	if length > limit {
		return invalid("the %s is %d bytes long; the limit is %d", what, length, limit)
	}
	return nil
}

// keepRuns is for how long a recorded lock's last run and turn are kept at least. It covers a monthly job.
const keepRuns = 35 * 24 * time.Hour

// terms returns the options as they are stored, but for the id of the call and the turn.
func (o *Options) terms(recorded bool) protocol.Terms {
	t := protocol.Terms{
		TTL: o.TTL.Milliseconds(), Limit: int64(max(o.Limit, len(o.Slots))), Pool: strings.Join(o.Slots, ","),
		Detached: o.Detached, Priority: int64(o.Priority), Supersede: o.Supersede, Origin: o.Origin,
	}
	switch {
	case o.Shared:
		t.Limit = protocol.SharedLimit
	case o.Compat == DeadlineMillis:
		t.Unit = 1
	case o.Compat == DeadlineSeconds:
		t.Unit = 1000
	}
	if recorded {
		t.History, t.Keep = true, keepRuns.Milliseconds()
	}
	return t
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// timeOf returns the zero time for 0.
func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
