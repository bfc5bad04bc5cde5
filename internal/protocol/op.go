package protocol

import (
	"cmp"
	"net/url"
	"strconv"
	"time"
)

// An Op is one run of a script on one lock. Every Op may be sent twice.
// Each argument costs time at both ends, so Acquire and Release leave out their last ones when those are as usual.
type Op interface {
	Script() *Script
	Keys() []string
	Args(Env) []any
}

// Env is what the transport knows of the server that an Op is about to go to.
type Env struct {
	Surveyed    bool // Eviction is what INFO said, or failed to
	Eviction    Eviction
	Opens       int64         // of its epoch
	Channel     string        // where the client hears from this server
	Listening   bool          // on that channel
	ReceiptLife time.Duration // how long an Op may still be replayed
}

// evicts is the first argument of every script; see lua/common.lua.
func (env Env) evicts() string {
	switch {
	case !env.Surveyed:
		return ""
	case env.Eviction == EvictsNothing:
		return "0"
	}
	return "1"
}

// A Mode is what a caller does about a busy lock.
type Mode string

// The modes.
const (
	TryOnce  Mode = "once"
	TryAgain Mode = "again" // the client retries by itself
	Queue    Mode = "queue"
	Peek     Mode = "peek" // it takes nothing, and only hears whether its turn is taken
)

// A Request is one caller's wish for a lock, from its first call to its release.
type Request struct {
	Lock  Keys
	Token string
	Terms
	Details     string
	Mode        Mode
	WaiterLease time.Duration
	Within      []string // the tokens of the holders that the caller works under
	// Attach asks for the detached lock that Token holds, as the step with this request's ID.
	Attach bool
}

// Acquire takes a lock, joins its queue, or keeps a place there.
type Acquire struct {
	*Request
	Ticket int64 // from an earlier reply
	Behind int64
	Clock  int64 // the caller's
}

// Script implements [Op].
func (Acquire) Script() *Script { return acquireScript }

// Keys implements [Op].
func (op Acquire) Keys() []string { return op.Lock.with(op.ID) }

// Args implements [Op].
func (op Acquire) Args(env Env) []any {
	terms, channel := op.Terms, NoChannel
	terms.Behind = op.Behind
	if env.Listening {
		channel = env.Channel
	}
	args := []any{
		env.evicts(), op.Token, terms.String() + op.Details, op.shortcut(op.Mode != Peek),
		string(op.Mode), op.WaiterLease.Milliseconds(), channel,
	}
	if op.Ticket == 0 && op.Turn == 0 && len(op.Within) == 0 {
		return args
	}
	args = append(args, op.Ticket, op.Clock)
	for _, token := range op.Within {
		args = append(args, token)
	}
	return args
}

// Attach makes the caller the step of a detached lock.
type Attach struct{ *Request }

// Script implements [Op].
func (Attach) Script() *Script { return attachScript }

// Keys implements [Op].
func (op Attach) Keys() []string { return op.Lock.with(op.ID) }

// Args implements [Op].
func (op Attach) Args(env Env) []any {
	return []any{env.evicts(), op.Token, op.ID, op.TTL, optional(op.Keeper, "1"), cmp.Or(optional(op.Keeper, env.Channel), NoChannel), url.QueryEscape(op.Survivors)}
}

// step returns the id by which an entry knows this request as its step, if it is one.
func (r *Request) step() string { return optional(r.Attach && r.Survivors == "", r.ID) }

// Renew prolongs a live holder's lease.
type Renew struct {
	*Request
	Entry  *Entry // as the holder last saw it
	Behind int64
}

// Script implements [Op].
func (Renew) Script() *Script { return renewScript }

// Keys implements [Op].
func (op Renew) Keys() []string { return []string{op.Lock.Lock, op.Lock.State} }

// Args implements [Op].
func (op Renew) Args(env Env) []any {
	behind := optional(op.Behind > 0, strconv.FormatInt(op.Behind, 10))
	return []any{env.evicts(), op.Token, op.Entry.ID, op.Entry.Fence, op.step(), op.TTL, url.QueryEscape(op.Survivors), behind}
}

// Lease returns how much time a renewal gives. A step gets no more than its lock's TTL.
func (op Renew) Lease() time.Duration {
	return time.Duration(min(op.TTL, op.Entry.TTL)) * time.Millisecond
}

// Reclaim is a renewal that puts the entry back if the server has forgotten it.
type Reclaim struct{ Renew }

// Script implements [Op].
func (Reclaim) Script() *Script { return reclaimScript }

// Keys implements [Op].
func (op Reclaim) Keys() []string { return op.Lock.with(op.ID) }

// Args implements [Op].
func (op Reclaim) Args(env Env) []any {
	return append(op.Renew.Args(env), op.Entry.String(), env.Opens)
}

// An Ending says how a request has ended.
type Ending struct {
	Kind      Kind // KindEnd, KindLost, KindUndone or KindBusy
	Code      int
	Started   bool   // the work began, and so may use up its turn
	Why       string // it was lost
	LastFence int64  // the highest that the client has given out under this grant
}

// Release gives up whatever a request has: the lock, its step, or a place in the queue.
type Release struct {
	*Request
	Ending
	// Grant is the id of the entry to remove, or "" for any that has the token.
	Grant string
	Fence int64 // of that entry, if it is known to hold the lock
	// Contended spares a holder that had to queue the test for the shortcut, which would most likely fail.
	Contended bool
}

// Script implements [Op].
func (Release) Script() *Script { return releaseScript }

// Keys implements [Op].
func (op Release) Keys() []string { return op.Lock.with(op.ID) }

// Args implements [Op].
func (op Release) Args(env Env) []any {
	shortcut := op.shortcut(!op.Attach && !op.Detached && !op.Contended && op.Kind == KindEnd)
	args := []any{env.evicts(), op.Token, op.Grant, shortcut, env.ReceiptLife.Milliseconds(), op.Fence, string(op.Kind)}
	if op.Code == 0 && op.Started && op.LastFence <= op.Fence && !op.Attach && op.Why == "" {
		return args
	}
	return append(args, op.Code, op.Started, max(op.Fence, op.LastFence), op.step(), url.QueryEscape(op.Why))
}

// A Call names a lock, and gives an Op that needs no [Request] the id for its receipt.
type Call struct {
	Lock Keys
	ID   string
}

// Keys implements [Op].
func (c Call) Keys() []string { return c.Lock.with(c.ID) }

// Report records the end of a run that has no entry.
type Report struct {
	Call
	Ending
	Entry *Entry
}

// Script implements [Op].
func (Report) Script() *Script { return reportScript }

// Args implements [Op].
func (op Report) Args(env Env) []any {
	entry := *op.Entry
	entry.Phase = cmp.Or(entry.Phase, PhaseWaiting)
	return []any{
		env.evicts(), entry.Token, entry.String(), env.ReceiptLife.Milliseconds(),
		string(op.Kind), op.Code, op.Started, url.QueryEscape(op.Why),
	}
}

// Extend sets the time that a token's lock has left.
type Extend struct {
	Call
	Token string
	TTL   time.Duration // 0 for the one that it was acquired with
}

// Script implements [Op].
func (Extend) Script() *Script { return extendScript }

// Args implements [Op].
func (op Extend) Args(env Env) []any {
	return []any{env.evicts(), op.Token, op.TTL.Milliseconds(), env.ReceiptLife.Milliseconds()}
}

// Revoke frees a lock from outside, or takes a waiter out of the queue.
type Revoke struct {
	Call
	Token    string
	Grant    string // the id of the holder that the caller saw; "" for the token's owner
	By       string // JSON that describes the caller
	Recorded bool
}

// Script implements [Op].
func (Revoke) Script() *Script { return revokeScript }

// Args implements [Op].
func (op Revoke) Args(env Env) []any {
	return []any{env.evicts(), op.Token, op.Grant, op.By, op.Recorded, env.ReceiptLife.Milliseconds(), Digest(op.Token)}
}

// DeleteForeign deletes another client's lock, if it is unchanged.
type DeleteForeign struct {
	Call
	Type     string
	Content  []string
	By       string
	Recorded bool
}

// Script implements [Op].
func (DeleteForeign) Script() *Script { return deleteScript }

// Args implements [Op].
func (op DeleteForeign) Args(env Env) []any {
	args := []any{env.evicts(), op.Type, op.By, op.Recorded, env.ReceiptLife.Milliseconds()}
	for _, part := range op.Content {
		args = append(args, part)
	}
	return args
}

// Forget deletes all that is kept about an idle lock.
type Forget struct{ Call }

// Script implements [Op].
func (Forget) Script() *Script { return forgetScript }

// Args implements [Op].
func (Forget) Args(env Env) []any { return []any{env.evicts(), env.ReceiptLife.Milliseconds()} }

// Ping asks for the time on the server that has Key. It is there for the checks that follow any script.
type Ping struct{ Key string }

// Script implements [Op].
func (Ping) Script() *Script { return pingScript }

// Keys implements [Op].
func (op Ping) Keys() []string { return []string{op.Key} }

// Args implements [Op].
func (Ping) Args(Env) []any { return nil }

func optional(wanted bool, text string) string {
	if wanted {
		return text
	}
	return ""
}
