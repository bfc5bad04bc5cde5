package redistest

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Direction is one way through a proxy, or both.
type Direction int

// The ways through a proxy.
const (
	ToServer Direction = 1 << iota
	ToClient
	BothWays = ToServer | ToClient
)

// Stats counts what has entered a proxy.
type Stats struct {
	Connections int
	RoundTrips  int // times that a client with no reply outstanding began to send
	Commands    int
}

// A Proxy is a network that fails on request. Like TCP, it never reorders a
// connection's bytes. It cannot see commands inside TLS. Its methods may be
// called from any goroutine.
type Proxy struct {
	Addr string

	t       T
	workers sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond // something that holds traffic back may have ended
	target    string
	links     map[*link]bool
	rewrites  []func(Command) Command
	clock     *scriptClock
	faults    faults
	traps     []*Trap
	latency   time.Duration
	stats     Stats
	opaque    bool
	recording bool
	recorded  []Command
}

// faults last until Heal.
type faults struct {
	silent       Direction
	isolated     bool // silent for replicas and sentinels only
	dropMessages bool
	messageDelay time.Duration
	keepOutUntil time.Time
}

// NewProxy forwards a free loopback port to target until the test ends.
func NewProxy(t T, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", loopback+":0")
	must(t, err)
	p := &Proxy{Addr: listener.Addr().String(), t: t, target: target, links: map[*link]bool{}}
	p.changed = sync.NewCond(&p.mu)
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			accepting.Go(func() { p.connect(client) }) // a dial that hangs must not keep out other clients
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// URL returns the proxy's URL, with no credentials.
func (p *Proxy) URL() string { return "redis://" + p.Addr }

// Client returns a new client with no credentials, which is closed when the test ends.
func (p *Proxy) Client() *redis.Client { return newClient(p.t, clientOptions(p.Addr)) }

// update makes a change and has the traffic that is held back look again.
func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) set(change func(*faults)) { p.update(func() { change(&p.faults) }) }

// StopReading has new connections passed on as mere bytes, which is quicker. Their commands are not counted or trapped.
func (p *Proxy) StopReading() { p.update(func() { p.opaque = true }) }

// Silence holds back all that goes that way, hang-ups too, on old and new connections.
func (p *Proxy) Silence(way Direction) { p.set(func(f *faults) { f.silent = way }) }

// DropMessages loses pub/sub messages.
func (p *Proxy) DropMessages() { p.set(func(f *faults) { f.dropMessages = true }) }

// DelayMessages delivers pub/sub messages late.
func (p *Proxy) DelayMessages(d time.Duration) { p.set(func(f *faults) { f.messageDelay = d }) }

// Retarget sends new connections to another server, as a name that follows the primary does. Old ones stay where they are.
func (p *Proxy) Retarget(target string) { p.update(func() { p.target = target }) }

// KeepOut hangs up on new connections for d, as a load balancer does until its health check has passed. Old ones stay.
func (p *Proxy) KeepOut(d time.Duration) {
	p.set(func(f *faults) { f.keepOutUntil = time.Now().Add(d) })
}

// Rewrite passes every request through change, after any earlier rewrites, for good. Traps and
// recordings see what the client sent. change may alter its argument, and must not call the proxy.
func (p *Proxy) Rewrite(change func(Command) Command) {
	p.update(func() { p.rewrites = append(p.rewrites, change) })
}

// Heal ends Silence, KeepOut, DropMessages and DelayMessages. What Silence held back now
// arrives; call Cut first to lose it.
func (p *Proxy) Heal() { p.set(func(f *faults) { *f = faults{} }) }

// Cut closes every connection, and loses what was under way. New ones are accepted.
func (p *Proxy) Cut() {
	p.update(func() {
		for l := range p.links {
			l.cut()
		}
	})
}

// SetLatency makes each round trip longer by d.
func (p *Proxy) SetLatency(d time.Duration) { p.update(func() { p.latency = d }) }

// Stats returns the counts since the start or the last ResetStats.
func (p *Proxy) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// ResetStats sets the counts to zero.
func (p *Proxy) ResetStats() { p.update(func() { p.stats = Stats{} }) }

// Record starts a new recording.
func (p *Proxy) Record() { p.update(func() { p.recording, p.recorded = true, nil }) }

// Recorded returns the commands that clients have sent since Record.
func (p *Proxy) Recorded() []Command {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.recorded)
}

// A Trap is a fault that strikes once, at the next request that matches. The
// predicate must not call the proxy.
type Trap struct {
	proxy  *Proxy
	match  func(Command) bool
	effect effect
	sprung bool
}

type effect int

const (
	harmless effect = iota
	dropReply
	cutAtReply
	holdRequest
)

// DropReply lets the request through, but its connection hears neither the reply
// nor anything after it.
func (p *Proxy) DropReply(match func(Command) bool) *Trap { return p.trap(match, dropReply) }

// CutAtReply lets the request through, and closes its connection in place of the reply.
func (p *Proxy) CutAtReply(match func(Command) bool) *Trap { return p.trap(match, cutAtReply) }

// HoldRequest keeps the request, and all behind it on its connection, until Release.
func (p *Proxy) HoldRequest(match func(Command) bool) *Trap { return p.trap(match, holdRequest) }

func (p *Proxy) trap(match func(Command) bool, e effect) *Trap {
	trap := &Trap{proxy: p, match: match, effect: e}
	p.update(func() { p.traps = append(p.traps, trap) })
	return trap
}

// Sprung reports whether the reply has been lost, or the request caught.
func (t *Trap) Sprung() bool {
	t.proxy.mu.Lock()
	defer t.proxy.mu.Unlock()
	return t.sprung
}

// Release disarms the trap, and delivers a held request even if its sender has gone.
func (t *Trap) Release() { t.proxy.update(func() { t.effect = harmless }) }
