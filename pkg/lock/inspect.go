package lock

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

// Inspect returns who holds a lock and who waits for it. It runs no script and
// writes nothing, so a read-only user may call it.
func (c *Client) Inspect(ctx context.Context, name string) (Info, error) {
	state, err := c.readOne(ctx, name, store.Parts{Queue: true, Key: true})
	if err != nil {
		return Info{}, err
	}
	return infoOf(name, &state), nil
}

func (c *Client) readOne(ctx context.Context, name string, parts store.Parts) (protocol.State, error) {
	if err := cmp.Or(checkName(name), c.usable(ctx)); err != nil {
		return protocol.State{}, err
	}
	states, err := c.store.Read(ctx, []protocol.Keys{c.keys(name)}, parts)
	if err != nil {
		return protocol.State{}, err
	}
	return states[0], nil
}

// State says whether a lock is in use, and by what kind of client.
type State string

// The states of a lock.
const (
	StateFree    State = "free"
	StateHeld    State = "held"
	StateForeign State = "foreign" // its key is another client's
)

// Info is a lock as it was at one moment. Its times are on Redis's clock, but for those of turns.
type Info struct {
	Name     string    `json:"name"`
	State    State     `json:"state"`
	Holders  []Holder  `json:"holders"` // oldest first
	Waiters  []Request `json:"waiters"` // next first
	Foreign  *Foreign  `json:"foreign,omitempty"`
	LastTurn *Event    `json:"last_turn,omitempty"` // the latest run that had a turn
	NextDue  time.Time `json:"next_due,omitzero"`   // when the turn after that one begins
	Now      time.Time `json:"-"`
}

// Request is someone's call for a lock.
type Request struct {
	Token string `json:"token"`
	Caller
	Since     time.Time `json:"since"`
	Shared    bool      `json:"shared,omitempty"`
	Limit     int       `json:"limit,omitempty"`
	Detached  bool      `json:"detached,omitempty"`
	Priority  int       `json:"priority,omitempty"`
	Supersede bool      `json:"supersede,omitempty"`
	// Behind is how many callers of the same Client were waiting behind this one when it last said.
	Behind int    `json:"behind,omitempty"`
	Origin string `json:"-"`
}

// Holder is a request that was granted. Since is when.
type Holder struct {
	Request
	Fence    int64     `json:"fence,omitempty"`
	Slot     int       `json:"slot,omitempty"`
	SlotName string    `json:"slot_name,omitempty"`
	Renewed  time.Time `json:"renewed"`
	Expires  time.Time `json:"expires"`
	Attached bool      `json:"attached,omitempty"` // a [Step] renews this detached lock
	Keeper   bool      `json:"keeper,omitempty"`   // and that step is a keeper
	Revoked  bool      `json:"revoked,omitempty"`  // and stopping its work
	// Survivors is not nil if the holder has processes that it cannot stop; see [Client.Cover].
	Survivors []int `json:"survivors,omitzero"`

	id string // of the call that acquired
}

// Foreign is a key that stands where a lock would, and that rlock did not write.
// It may be another client's lock, or an application's data.
type Foreign struct {
	// Type is the key's Redis type.
	Type string `json:"type"`
	// Value is the content of a removable key. One that is not printable text is quoted as in Go.
	Value string `json:"value"`
	// TTLMillis is the time that the key has left, or -1 if it never expires.
	TTLMillis int64 `json:"ttl_ms"`
	// Kind guesses from the value's shape who wrote it: "uuid", "redsync", "redislock", "redis-py", "rueidislock",
	// "redisson", "symfony", "deadline-ms", "deadline-s" or "unknown". It is "data" if not removable.
	Kind string `json:"kind"`
	// Deadline is what the value says, for the kinds that store one.
	Deadline time.Time `json:"deadline,omitzero"`

	content []string
}

// Removable reports whether the key could be a lock: a short string, a Redisson hash or a Symfony sorted set.
func (f *Foreign) Removable() bool { return f.content != nil }

// HasValue reports whether the key is a string with exactly this value, which [Foreign.Value] may show quoted.
func (f *Foreign) HasValue(value string) bool {
	return f.Type == "string" && slices.Equal(f.content, []string{value})
}

// HeldFor returns the age of the oldest holder, and 0 if there is none.
func (i Info) HeldFor() time.Duration {
	if len(i.Holders) == 0 {
		return 0
	}
	return i.Now.Sub(i.Holders[0].Since)
}

// Stuck reports whether the lock will not free itself, or should have: another
// client's lock with no expiry, or with a deadline that has passed. An application's data is not stuck.
func (i Info) Stuck() bool {
	if i.Foreign == nil || !i.Foreign.Removable() {
		return false
	}
	if !i.Foreign.Deadline.IsZero() {
		return i.Foreign.Deadline.Before(i.Now)
	}
	return i.Foreign.TTLMillis < 0
}

func infoOf(name string, state *protocol.State) Info {
	info := Info{Name: name, State: StateFree, Holders: []Holder{}, Waiters: []Request{}, NextDue: timeOf(state.NextDue), Now: timeOf(state.Now)}
	for _, e := range state.Holders {
		h := holderOf(e)
		h.Attached = h.Attached && e.StepUntil >= state.Now
		h.Keeper = h.Attached && e.Keeper
		info.State, info.Holders = StateHeld, append(info.Holders, h)
	}
	for _, e := range state.Waiters {
		info.Waiters = append(info.Waiters, requestOf(e))
	}
	if f := state.Foreign; f != nil {
		info.State = StateForeign
		info.Foreign = &Foreign{Type: f.Type, Value: f.Value, TTLMillis: f.TTL, Kind: f.Kind, Deadline: timeOf(f.Deadline), content: f.Content}
	}
	info.LastTurn = eventIn(name, state, state.LastTurn)
	return info
}

func requestOf(e *protocol.Entry) Request {
	return Request{
		Token: e.Token, Caller: callerOf(e.Details), Since: timeOf(e.Since),
		Shared: e.Limit == protocol.SharedLimit, Limit: int(max(e.Limit, 0)), Detached: e.Detached,
		Priority: int(e.Priority), Supersede: e.Supersede, Behind: int(e.Behind), Origin: e.Origin,
	}
}

func holderOf(e *protocol.Entry) Holder {
	h := Holder{
		Request: requestOf(e), Fence: e.Fence, Slot: int(e.Slot), SlotName: slotName(e),
		Renewed: timeOf(e.Renewed), Expires: timeOf(e.Deadline),
		Attached: e.Step != "", Revoked: e.Phase == protocol.PhaseRevoked, id: e.ID,
	}
	if e.Survivors != "" {
		h.Survivors = []int{}
	}
	for word := range strings.SplitSeq(e.Survivors, ",") {
		if pid, err := strconv.Atoi(word); err == nil {
			h.Survivors = append(h.Survivors, pid)
		}
	}
	return h
}

func slotName(e *protocol.Entry) string {
	if names := strings.Split(e.Pool, ","); e.Slot >= 1 && int(e.Slot) <= len(names) {
		return names[e.Slot-1]
	}
	return ""
}
