package lock

import "time"

// State says whether a lock is in use, and by what kind of client.
type State string

// The states of a lock.
const (
	StateFree    State = "free"
	StateHeld    State = "held"
	StateForeign State = "foreign" // its key is another client's
)

// Info is a lock as it was at one moment. All its times are on Redis's clock.
type Info struct {
	Name    string    `json:"name"`
	State   State     `json:"state"`
	Holders []Holder  `json:"holders"` // oldest first
	Waiters []Request `json:"waiters"` // next first
	Foreign *Foreign  `json:"foreign,omitempty"`
	NextDue time.Time `json:"next_due,omitzero"` // under Options.OncePer
	Now     time.Time `json:"-"`
}

// Request is someone's call for a lock.
type Request struct {
	Token string `json:"token"`
	Caller
	Since    time.Time `json:"since"`
	Shared   bool      `json:"shared,omitempty"`
	Limit    int       `json:"limit,omitempty"`
	Detached bool      `json:"detached,omitempty"`
}

// Holder is a request that was granted. Since is when.
type Holder struct {
	Request
	Fence   int64     `json:"fence,omitempty"`
	Slot    int       `json:"slot,omitempty"`
	Renewed time.Time `json:"renewed"`
	Expires time.Time `json:"expires"`
	Revoked bool      `json:"revoked,omitempty"` // and stopping its work

	id string // of the call that acquired
}

// HeldFor returns the age of the oldest holder, and 0 if there is none.
func (i Info) HeldFor() time.Duration {
	if len(i.Holders) == 0 {
		return 0
	}
	return i.Now.Sub(i.Holders[0].Since)
}

// Stuck reports whether the lock will not free itself, or should have: another
// client's key with no expiry, or with a deadline that has passed.
func (i Info) Stuck() bool {
	if i.Foreign == nil {
		return false
	}
	if !i.Foreign.Deadline.IsZero() {
		return i.Foreign.Deadline.Before(i.Now)
	}
	return i.Foreign.TTLMillis < 0
}
