package lock

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// TestStateMachine drives the real scripts, on a clock of its own, through random calls,
// replays and expiries, and compares them with a model of a fair lock.
func TestStateMachine(t *testing.T) {
	t.Parallel()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	server := redistest.Shared(t)
	rdb, runID := server.Client(), server.Info("run_id")
	lastSave := rdb.LastSave(t.Context()).Val()
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{rdb: rdb, runID: runID, lastSave: lastSave, keys: keysOf(uuid.NewString()), now: time.Now().Add(time.Hour).Truncate(time.Second)}
		m.microStep = rapid.Int64Range(0, 3).Draw(t, "microseconds a call")
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "arrive": m.arrive, "arrive again": m.arrive, "call again": m.callAgain,
			"release": m.release, "revoke": m.revoke, "replay": m.replay, "time passes": m.timePasses,
		})
	})
}

// party is a holder or waiter in the model.
type party struct {
	token    string
	options  Options
	deadline time.Time
	slot     int
	revoked  bool
	recorded bool   // which rules out the scripts' shortcuts
	entry    string // as it last saw it
}

func (p *party) script(withShortcut, other *script) *script {
	if plain(p.options.terms(p.recorded)) {
		return withShortcut
	}
	return other
}

// Time passes in whole seconds and leases end between them, so no expiry is a close call.
const modelWaiterLease = 4500 * time.Millisecond

type machine struct {
	rdb               *redis.Client
	keys              keys
	now               time.Time
	runID             string
	lastSave          int64
	micros, microStep int64 // the clock may stand still between calls, or creep on

	holders, queue []*party
	arrivals       int
	fences         map[string]int64
	lastFence      int64
	last           func() reply // the latest call, if no time has passed since
	lastStatus     status
	lastReply      reply
}

func (m *machine) eval(t *rapid.T, s *script, id string, args ...any) reply {
	source := strings.Replace(s.source(), "call('TIME')", "{0, ARGV[#ARGV]}", 1)
	m.micros += m.microStep
	values, err := m.rdb.Eval(context.Background(), source, m.keys.all(id), append(args, m.now.UnixMicro()+min(m.micros, 999))...).Result()
	if err != nil {
		t.Fatal(err)
	}
	r, err := parseReply(values)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// call runs a script, compares its answer, and keeps it for a replay.
func (m *machine) call(t *rapid.T, want status, s *script, id string, args ...any) {
	m.last, m.lastStatus = func() reply { return m.eval(t, s, id, args...) }, want
	m.replay(t)
}

func (m *machine) replay(t *rapid.T) {
	if m.last == nil {
		t.Skip()
	}
	if m.lastReply = m.last(); m.lastReply.status != m.lastStatus {
		t.Fatalf("the script says %q, the model %q", m.lastReply.status, m.lastStatus)
	}
}

func (m *machine) fits(p *party) bool {
	if len(m.holders) == 0 {
		return true
	}
	held := m.holders[0].options
	return held.Shared && p.options.Shared || held.Limit == p.options.Limit && len(m.holders) < held.Limit
}

func (m *machine) grant(p *party) {
	if p.options.Limit > 0 {
		for p.slot = 1; slices.ContainsFunc(m.holders, func(h *party) bool { return h.slot == p.slot }); {
			p.slot++
		}
	}
	m.holders = append(m.holders, p)
}

func (m *machine) promote() {
	for len(m.queue) > 0 && m.fits(m.queue[0]) {
		m.grant(m.queue[0])
		m.queue = m.queue[1:]
	}
}

func (m *machine) remove(gone func(*party) bool) {
	m.holders, m.queue = slices.DeleteFunc(m.holders, gone), slices.DeleteFunc(m.queue, gone)
}

func (m *machine) pick(t *rapid.T, from []*party) *party {
	if len(from) == 0 {
		t.Skip()
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "party")]
}

func (m *machine) arrive(t *rapid.T) {
	m.arrivals++
	p := &party{token: fmt.Sprint("p", m.arrivals), options: rapid.SampledFrom([]Options{{}, {Shared: true}, {Limit: 3}}).Draw(t, "kind")}
	p.options.TTL = rapid.SampledFrom([]time.Duration{5500 * time.Millisecond, 20500 * time.Millisecond}).Draw(t, "ttl")
	p.options.Detached = rapid.Bool().Draw(t, "detached")
	p.recorded = rapid.IntRange(0, 3).Draw(t, "recorded") == 3
	if rapid.Bool().Draw(t, "waits") {
		m.queue = append(m.queue, p)
		m.acquire(t, p, queueUp)
		return
	}
	if m.promote(); len(m.queue) == 0 && m.fits(p) {
		m.grant(p)
	}
	m.acquire(t, p, tryOnce)
}

func (m *machine) callAgain(t *rapid.T) {
	m.acquire(t, m.pick(t, slices.Concat(m.holders, m.queue)), queueUp)
}

func (m *machine) acquire(t *rapid.T, p *party, patience patience) {
	if slices.Contains(m.queue, p) {
		p.deadline = m.now.Add(modelWaiterLease)
		m.promote()
	}
	want := statusBusy
	switch {
	case p.revoked:
		want = statusRevoked
	case slices.Contains(m.holders, p):
		want, p.deadline = statusHeld, m.now.Add(p.options.TTL)
	case slices.Contains(m.queue, p):
		want = statusWaiting
	}
	terms := p.options.terms(p.recorded) + " " + p.token + " {}"
	m.call(t, want, p.script(acquirePlainScript, acquireScript), p.token, p.token, terms, m.runID, m.lastSave, false,
		string(patience), modelWaiterLease.Milliseconds(), 0, noChannel)
	if err := m.lastReply.complete(terms); err != nil {
		t.Fatal(err)
	}
	if want == statusHeld {
		p.entry = m.lastReply.entry.text
	}
}

func (m *machine) release(t *rapid.T) {
	p, want := m.pick(t, slices.Concat(m.holders, m.queue)), statusMissing
	if p.revoked {
		want = statusRevoked
	} else if slices.Contains(m.holders, p) {
		want = statusReleased
	}
	m.remove(func(other *party) bool { return other == p })
	m.promote()
	m.micros++ // a holder has heard of its grant, which took time
	m.call(t, want, p.script(releasePlainScript, releaseScript), p.token, p.token, p.token, m.runID, m.lastSave,
		time.Minute.Milliseconds(), string(endedWork), 0, p.entry)
}

func (m *machine) revoke(t *rapid.T) {
	p, want := m.pick(t, m.holders), statusRevoking
	if p.revoked = true; p.options.Detached {
		want = statusReleased
		m.remove(func(other *party) bool { return other == p })
	}
	m.promote()
	m.call(t, want, revokeScript, uuid.NewString(), p.token, "", "{}", true, time.Minute.Milliseconds())
}

func (m *machine) timePasses(t *rapid.T) {
	m.now, m.last = m.now.Add(time.Duration(rapid.IntRange(1, 7).Draw(t, "seconds"))*time.Second), nil
	m.remove(func(p *party) bool { return p.deadline.Before(m.now) })
	for _, key := range []string{m.keys.lock, m.keys.state, m.keys.queue, m.keys.waiters} {
		if expiry, exists := m.expiry(t, key); exists && expiry.Before(m.now) {
			m.rdb.Del(context.Background(), key)
		}
	}
}

func (m *machine) expiry(t *rapid.T, key string) (at time.Time, exists bool) {
	pipe := m.rdb.TxPipeline()
	now, left := pipe.Time(context.Background()), pipe.PTTL(context.Background(), key)
	if _, err := pipe.Exec(context.Background()); err != nil || left.Val() == -1 {
		t.Fatalf("%s has no expiry (%v)", key, err)
	}
	return now.Val().Add(left.Val()).Round(500 * time.Millisecond), left.Val() > 0
}

func (m *machine) check(t *rapid.T) {
	ctx := context.Background()
	state, stateErr := parseState(m.rdb.HGetAll(ctx, m.keys.state).Val(), m.now)
	waiters, err := liveEntries(m.rdb.HGetAll(ctx, m.keys.waiters).Val(), "", m.now)
	if err := cmp.Or(stateErr, err); err != nil {
		t.Fatal(err)
	}
	var got, want []string
	for _, h := range slices.Concat(state.holders, []Holder{{}}, waiters) {
		got = append(got, fmt.Sprint(h.Token, h.Slot, h.Revoked, h.Expires.UnixMilli()))
	}
	for _, p := range slices.Concat(m.holders, []*party{{}}, m.queue) {
		want = append(want, fmt.Sprint(p.token, p.slot, p.revoked, p.deadline.UnixMilli()))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("holders, then waiters:\nRedis has %q\nthe model %q", got, want)
	}

	keyExpiry, keyExists := m.expiry(t, m.keys.lock)
	if keyExists != (len(m.holders) > 0) {
		t.Fatalf("the key exists: %v, with %d holders", keyExists, len(m.holders))
	}
	before := maps.Clone(m.fences)
	m.fences = map[string]int64{}
	for _, h := range state.holders {
		if fence, old := before[h.Token]; old && fence != h.Fence || !old && h.Fence <= m.lastFence {
			t.Fatalf("%s has fence %d after %d", h.Token, h.Fence, m.lastFence)
		}
		if keyExpiry.Before(h.Expires) {
			t.Fatalf("the key expires before %s does", h.Token)
		}
		m.fences[h.Token], m.lastFence = h.Fence, max(m.lastFence, h.Fence)
	}
}
