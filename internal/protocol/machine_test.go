package protocol_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/redistest"
)

// TestStateMachine drives every script on a lock, on a clock of its own, through random
// calls, replays, expiries and losses of data, and compares them with the model.
func TestStateMachine(t *testing.T) {
	rdb := redistest.Shared(t).Client()
	seed, seeds := flag.Lookup("rapid.seed").Value, []string{"1", "1001", "2001"}
	if seed.String() != "0" {
		seeds = []string{seed.String()}
	}
	ran := map[*protocol.Script]bool{}
	for _, number := range seeds {
		if err := seed.Set(number); err != nil {
			t.Fatal(err)
		}
		rapid.Check(t, func(t *rapid.T) {
			m := &machine{rdb: rdb, ran: ran, lock: protocol.KeysOf(uuid.NewString()), model: model{keys: map[string]bool{}}}
			m.now = time.Now().Add(time.Hour).Truncate(time.Second).UnixMilli()
			m.firstTurn = m.now - 3*turnLength
			m.microStep = rapid.Int64Range(0, 3).Draw(t, "microseconds a call")
			m.env = protocol.Env{Surveyed: true, Eviction: rapid.SampledFrom(evictions).Draw(t, "eviction"), ReceiptLife: time.Minute}
			t.Repeat(map[string]func(*rapid.T){
				"": m.check, "arrive": m.arrive, "arrive too": m.arrive, "arrive as well": m.arrive, "call again": m.callAgain,
				"release": m.release, "renew": m.renew, "extend": m.extend, "revoke": m.revokeAny, "attach": m.attach, "detach": m.detach,
				"report": m.report, "forget": m.forget, "foreign key": m.toggleForeign, "key dropped": m.dropKey, "flush": m.flush,
				"replay": m.replay, "time passes": m.timePasses,
			})
		})
	}
	if len(seeds) > 1 && len(ran) != 10 {
		t.Errorf("%d scripts were run", len(ran))
	}
}

var evictions = []protocol.Eviction{protocol.EvictsNothing, protocol.EvictsVolatile}

// Time passes in whole seconds and leases end between them, so no expiry is a close call.
const (
	waiterLease = 4500
	stepLease   = 2500
	turnLength  = 3_600_000
)

type machine struct {
	model
	rdb               *redis.Client
	lock              protocol.Keys
	env               protocol.Env
	ran               map[*protocol.Script]bool
	micros, microStep int64 // the clock may stand still between calls, or creep on
	firstTurn         int64

	dismissed  []*party
	arrivals   int
	fences     map[string]int64
	lastFence  int64
	last       protocol.Op // the latest call, if nothing else has happened since
	lastStatus protocol.Status
}

var clockedScripts sync.Map

func (m *machine) eval(t *rapid.T, op protocol.Op) protocol.Reply {
	script, ok := clockedScripts.Load(op.Script())
	if !ok {
		source := strings.Replace(op.Script().Source(), "redis.call('TIME')", "{0, table.remove(ARGV)}", 1)
		script, _ = clockedScripts.LoadOrStore(op.Script(), redis.NewScript(source))
	}
	m.ran[op.Script()], m.micros = true, m.micros+m.microStep
	values, err := script.(*redis.Script).Run(context.Background(), m.rdb, op.Keys(), append(op.Args(m.env), m.now*1000+min(m.micros, 999))...).Result()
	if err != nil {
		t.Fatal(err)
	}
	r, err := protocol.ParseReply(op, values)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// call runs a script, compares its answer, and keeps it for a replay.
func (m *machine) call(t *rapid.T, want protocol.Status, op protocol.Op) protocol.Reply {
	m.last, m.lastStatus = op, want
	r := m.eval(t, op)
	if r.Status != want {
		t.Fatalf("the script says %q, the model %q", r.Status, want)
	}
	return r
}

func (m *machine) replay(t *rapid.T) {
	if m.last == nil {
		t.Skip()
	}
	m.call(t, m.lastStatus, m.last)
}

func (m *machine) newCall() protocol.Call { return protocol.Call{Lock: m.lock, ID: uuid.NewString()} }

func pick(t *rapid.T, from []*party, wanted func(*party) bool) *party {
	from = slices.DeleteFunc(slices.Clone(from), func(p *party) bool { return wanted != nil && !wanted(p) })
	if len(from) == 0 {
		t.Skip()
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "party")]
}

func stays(p *party) bool { return !p.left }

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func (m *machine) newParty(t *rapid.T) *party {
	m.arrivals++
	r := &protocol.Request{Lock: m.lock, Token: fmt.Sprint("p", m.arrivals), Details: "{}", WaiterLease: waiterLease * time.Millisecond}
	r.Terms = protocol.Terms{
		ID: uuid.NewString(), Limit: rapid.SampledFrom([]int64{0, 0, protocol.SharedLimit, 3}).Draw(t, "kind"),
		TTL: rapid.SampledFrom([]int64{5500, 20500}).Draw(t, "ttl"), Detached: rapid.Bool().Draw(t, "detached"),
		History: oneIn(t, 3, "history"), Keep: 100 * turnLength,
		Priority: rapid.SampledFrom([]int64{0, 0, 5, -5}).Draw(t, "priority"), Supersede: oneIn(t, 4, "supersede"),
	}
	switch rapid.IntRange(0, 4).Draw(t, "kind of turn") {
	case 3:
		r.Turn = m.firstTurn + turnLength*rapid.Int64Range(0, 2).Draw(t, "turn")
		r.TurnEnd, r.Retry, r.Again = r.Turn+turnLength, rapid.Bool().Draw(t, "retry"), oneIn(t, 8, "again")
	case 4:
		r.Once, r.Retry = rapid.SampledFrom([]string{"v 1", "v{2}"}).Draw(t, "key"), true
	}
	r.Mode = rapid.SampledFrom([]protocol.Mode{protocol.Queue, protocol.Queue, protocol.TryOnce}).Draw(t, "mode")
	return &party{Request: r}
}

func (m *machine) arrive(t *rapid.T) { m.acquire(t, m.newParty(t)) }

func (m *machine) callAgain(t *rapid.T) {
	m.acquire(t, pick(t, slices.Concat(m.holders, m.queue, m.dismissed), stays))
}

func (m *machine) acquire(t *rapid.T, p *party) {
	op := protocol.Acquire{Request: p.Request, Clock: m.now}
	if p.entry != nil {
		op.Ticket = p.entry.Ticket
	}
	want := m.expectAcquire(p)
	if r := m.call(t, want, op); r.Entry != nil {
		p.entry = r.Entry
	}
	if want == protocol.Skipped || !m.holds(p) && !slices.Contains(m.queue, p) {
		m.last = nil // a refused call that is sent again is a new call
	}
}

func (m *machine) expectAcquire(p *party) protocol.Status {
	queued := slices.Contains(m.queue, p)
	free := func() bool { return len(m.queue) == 0 && m.fits(p) }
	switch {
	case slices.Contains(m.dismissed, p):
		return protocol.Dismissed
	case m.holds(p):
		return m.confirm(p)
	case !m.underWay(p) && m.taken(p):
		m.remove(p)
		return protocol.Skipped
	}
	inLine := p.Mode == protocol.Queue && !free()
	if p.Supersede && !queued && (inLine || free()) {
		for _, other := range slices.Clone(m.queue) {
			if other.Supersede {
				m.dismiss(other)
			}
		}
	}
	if inLine {
		if p.deadline = m.now + waiterLease; !queued {
			m.enqueue(p)
		}
	}
	m.promote()
	switch {
	case m.holds(p):
		return m.confirm(p)
	case !inLine && free():
		m.grant(p)
		return m.confirm(p)
	case p.Mode == protocol.Queue:
		return protocol.Waiting
	case !p.Retry && m.underWay(p):
		return protocol.Skipped
	}
	return protocol.Busy
}

func (m *machine) confirm(p *party) protocol.Status {
	if p.revoked {
		return protocol.Revoked
	} else if m.taken(p) {
		return protocol.Skipped
	}
	if !p.confirmed && p.Detached {
		p.deadline = p.stepUntil
	}
	p.confirmed, p.deadline = true, max(p.deadline, m.now+p.TTL)
	return protocol.Held
}

func (m *machine) dismiss(p *party) {
	m.remove(p)
	m.dismissed = append(m.dismissed, p)
}

func (m *machine) release(t *rapid.T) {
	p, want := pick(t, slices.Concat(m.holders, m.queue), stays), protocol.Missing
	p.left = true
	ending := rapid.SampledFrom([]protocol.Ending{
		{Kind: protocol.KindEnd, Started: true}, {Kind: protocol.KindEnd, Code: 3, Started: true},
		{Kind: protocol.KindLost, Started: true}, {Kind: protocol.KindUndone},
	}).Draw(t, "ending")
	p.unstarted = !ending.Started
	if p.revoked {
		want = protocol.Revoked
	} else if m.holds(p) {
		want = protocol.Released
	}
	if m.attached(p) {
		m.revoke(p, true)
	} else {
		good := ending.Kind == protocol.KindEnd && !p.revoked || p.released
		m.finish(p, m.holds(p) && ending.Started, good && ending.Code == 0)
	}
	m.promote()
	m.call(t, want, protocol.Release{Request: p.Request, Ending: ending, Grant: p.ID, Fence: p.entry.Fence})
}

// renewal returns what keeps a holder alive: its own renewal, or its step's.
func (m *machine) renewal(p *party) (op protocol.Renew, want protocol.Status) {
	op = protocol.Renew{Request: p.Request, Entry: p.entry}
	if p.Detached {
		op = protocol.Renew{Request: p.step, Entry: p.stepEntry}
	}
	if p.revoked {
		return op, protocol.Revoked
	} else if p.Detached {
		p.stepUntil = m.now + stepLease
	}
	p.deadline = max(p.deadline, m.now+p.TTL)
	return op, protocol.Held
}

func (m *machine) renews(p *party) bool { return p.confirmed && !p.Detached || m.attached(p) }

func (m *machine) renew(t *rapid.T) {
	p := pick(t, m.holders, m.renews)
	op, want := m.renewal(p)
	m.noteEntry(p, m.call(t, want, op).Entry)
}

func (m *machine) noteEntry(p *party, e *protocol.Entry) {
	if p.Detached {
		p.stepEntry = e
	} else {
		p.entry = e
	}
}

func (m *machine) extend(t *rapid.T) {
	p, want := pick(t, m.holders, func(p *party) bool { return p.confirmed }), protocol.Missing
	ttl := rapid.SampledFrom([]int64{1500, 30500}).Draw(t, "ttl")
	if !p.revoked {
		if want = protocol.Held; p.Detached {
			p.deadline = p.stepUntil
		}
		p.deadline = max(p.deadline, m.now+ttl)
	}
	m.promote()
	m.call(t, want, protocol.Extend{Call: m.newCall(), Token: p.Token, TTL: time.Duration(ttl) * time.Millisecond})
}

func (m *machine) revokeAny(t *rapid.T) {
	p, want := pick(t, slices.Concat(m.holders, m.queue), nil), protocol.Released
	op := protocol.Revoke{Call: m.newCall(), Token: p.Token, By: "{}", Recorded: true}
	if m.holds(p) && rapid.Bool().Draw(t, "forced") {
		op.Grant = p.ID
	}
	if !m.holds(p) {
		m.dismiss(p)
	} else if !m.revoke(p, op.Grant == "") {
		want = protocol.Revoking
	}
	m.promote()
	m.call(t, want, op)
}

func (m *machine) attach(t *rapid.T) {
	p, want := pick(t, m.holders, func(p *party) bool { return p.confirmed }), protocol.Held
	step := &protocol.Request{Lock: m.lock, Token: p.Token, Attach: true}
	step.Terms = protocol.Terms{ID: uuid.NewString(), TTL: stepLease, Keeper: oneIn(t, 3, "keeper")}
	switch {
	case p.revoked:
		want = protocol.Missing
	case !p.Detached || m.attached(p):
		want = protocol.Busy
	default:
		p.step, p.stepFailed = step, p.spoilt()
		m.renewal(p)
	}
	m.promote()
	if r := m.call(t, want, protocol.Attach{Request: step}); want == protocol.Held {
		p.stepEntry = r.Entry
	}
}

func (m *machine) detach(t *rapid.T) {
	p, want := pick(t, m.holders, m.attached), protocol.Released
	step, code := p.step, rapid.IntRange(0, 1).Draw(t, "code")
	if p.revoked && (!step.Keeper || !p.released) {
		want = protocol.Revoked
	}
	if p.revoked || step.Keeper {
		m.finish(p, true, code == 0 && (!p.revoked || p.released))
	}
	p.step, p.stepUntil, p.deadline, p.stepFailed = nil, 0, max(p.deadline, m.now+p.TTL), p.stepFailed || code != 0
	m.promote()
	m.call(t, want, protocol.Release{Request: step, Ending: protocol.Ending{Kind: protocol.KindEnd, Code: code, Started: true}})
}

// report tells of a run that the server has no entry for.
func (m *machine) report(t *rapid.T) {
	p, started := m.newParty(t), rapid.Bool().Draw(t, "started")
	m.finish(p, started, true)
	m.promote()
	entry := &protocol.Entry{Token: p.Token, Terms: p.Terms, Details: p.Details, Fence: 1}
	m.call(t, protocol.Released, protocol.Report{Call: m.newCall(), Entry: entry, Ending: protocol.Ending{Kind: protocol.KindEnd, Started: started}})
}

func (m *machine) forget(t *rapid.T) {
	m.promote()
	op := protocol.Forget{Call: m.newCall()}
	if m.last = nil; len(m.holders)+len(m.queue) > 0 {
		m.call(t, protocol.Busy, op)
	} else if r := m.eval(t, op); r.Status == protocol.Busy {
		t.Fatal("an idle lock is busy")
	} else {
		m.done, m.keys, m.dismissed = nil, map[string]bool{}, nil
	}
}

func (m *machine) toggleForeign(t *rapid.T) {
	if m.last = nil; len(m.holders) > 0 {
		t.Skip()
	} else if m.foreign = !m.foreign; m.foreign {
		m.rdb.Set(context.Background(), m.lock.Lock, "theirs", 0)
		return
	}
	m.promote()
	m.call(t, protocol.Released, protocol.DeleteForeign{Call: m.newCall(), Type: "string", Content: []string{"theirs"}, By: "{}"})
}

// dropKey deletes the lock's own key. That revokes its holders, unless the server may have evicted it.
func (m *machine) dropKey(t *rapid.T) {
	pick(t, m.holders, nil)
	m.rdb.Del(context.Background(), m.lock.Lock)
	for _, p := range slices.Clone(m.holders) {
		if m.env.Eviction == protocol.EvictsNothing {
			m.revoke(p, false)
		}
	}
	m.promote()
	m.call(t, protocol.Missing, protocol.Extend{Call: m.newCall(), Token: "nobody"})
}

// flush loses everything. A rival takes the lock, and the live holders then reclaim it, or come too late.
func (m *machine) flush(t *rapid.T) {
	live := slices.DeleteFunc(slices.Clone(m.holders), func(p *party) bool { return !m.renews(p) || p.revoked })
	pick(t, live, nil)
	m.rdb.Del(context.Background(), m.lock.Lock, m.lock.State, m.lock.Queue, m.lock.Waiters)
	m.model, m.dismissed = model{now: m.now, keys: map[string]bool{}}, nil
	m.now, m.micros = m.now+1000, 0
	rival := m.newParty(t)
	rival.Terms = protocol.Terms{ID: rival.ID, TTL: rival.TTL, History: true}
	m.acquire(t, rival)

	inTime := !oneIn(t, 4, "late")
	if m.env.Opens = m.now; inTime {
		m.env.Opens++
	}
	for _, p := range live {
		seen := map[bool]*protocol.Entry{false: p.entry, true: p.stepEntry}[p.Detached]
		p.deadline = seen.Deadline
		op, want := m.renewal(p)
		if !inTime || seen.Deadline < m.now {
			m.call(t, protocol.Missing, protocol.Reclaim{Renew: op})
			continue
		}
		m.remove(rival)
		m.holders = append(m.holders, p)
		m.noteEntry(p, m.call(t, want, protocol.Reclaim{Renew: op}).Entry)
	}
}

func (m *machine) timePasses(t *rapid.T) {
	m.advance(1000 * rapid.Int64Range(1, 7).Draw(t, "seconds"))
	m.last, m.micros, m.dismissed = nil, 0, nil
	for _, key := range []string{m.lock.Lock, m.lock.State, m.lock.Queue, m.lock.Waiters} {
		if expiry := m.expiry(t, key); expiry > 0 && expiry < m.now {
			m.rdb.Del(context.Background(), key)
		}
	}
	// A script notices the dead, who have kept their places until now.
	m.promote()
	m.call(t, protocol.Missing, protocol.Extend{Call: m.newCall(), Token: "nobody"})
}

// expiry returns -1 for a key that has none, and -2 for no key.
func (m *machine) expiry(t *rapid.T, key string) int64 {
	pipe := m.rdb.TxPipeline()
	now, left := pipe.Time(context.Background()), pipe.PTTL(context.Background(), key)
	if _, err := pipe.Exec(context.Background()); err != nil {
		t.Fatal(err)
	} else if left.Val() < 0 {
		return int64(left.Val())
	}
	return now.Val().Add(left.Val()).Round(500 * time.Millisecond).UnixMilli()
}

func (m *machine) check(t *rapid.T) {
	ctx := context.Background()
	state, err := protocol.Stored{
		State: m.rdb.HGetAll(ctx, m.lock.State).Val(), Waiters: m.rdb.HGetAll(ctx, m.lock.Waiters).Val(),
		Runs: m.rdb.HGetAll(ctx, m.lock.Runs).Val(), History: m.rdb.LRange(ctx, m.lock.History, 0, 1).Val(),
	}.Parse(m.now)
	if err != nil {
		t.Fatal(err)
	}
	describe := func(token string, slot int64, revoked bool, deadline int64) string {
		return fmt.Sprint(token, " slot ", slot, " revoked ", revoked, " for ", strconv.FormatInt(deadline-m.now, 10))
	}
	var got, want []string
	for _, e := range slices.Concat(state.Holders, []*protocol.Entry{{}}, state.Waiters) {
		got = append(got, describe(e.Token, e.Slot, e.Phase == protocol.PhaseRevoked, e.Deadline))
	}
	for _, p := range slices.Concat(m.holders, []*party{{Request: &protocol.Request{}}}, m.queue) {
		want = append(want, describe(p.Token, p.slot, p.revoked, p.deadline))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("holders, then waiters:\nRedis has %q\nthe model %q", got, want)
	}
	m.checkExpiries(t, state)

	before := maps.Clone(m.fences)
	m.fences = map[string]int64{}
	for _, h := range state.Holders {
		if fence, old := before[h.Token]; old && fence != h.Fence || !old && h.Fence <= m.lastFence {
			t.Fatalf("%s has fence %d after %d", h.Token, h.Fence, m.lastFence)
		}
		m.fences[h.Token], m.lastFence = h.Fence, max(m.lastFence, h.Fence)
	}
}

func (m *machine) checkExpiries(t *rapid.T, state protocol.State) {
	key, stateKey := m.expiry(t, m.lock.Lock), m.expiry(t, m.lock.State)
	if !m.foreign && (key > 0) != (len(m.holders) > 0) {
		t.Fatalf("the key expires at %d, with %d holders", key, len(m.holders))
	}
	for _, h := range state.Holders {
		if key < h.Deadline || stateKey != -1 && stateKey < h.Deadline {
			t.Fatalf("a key expires before %s does", h.Token)
		}
	}
	precious := len(m.holders) > 0 || m.done != nil || len(m.keys) > 0
	if evicting := m.env.Eviction == protocol.EvictsVolatile; evicting && precious && stateKey != -1 || !evicting && stateKey == -1 {
		t.Fatalf("the state expires at %d", stateKey)
	}
	if m.expiry(t, m.lock.Queue) == -1 || m.expiry(t, m.lock.Waiters) == -1 {
		t.Fatal("the queue never expires")
	}
}
