package redistest

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// A link is one connection through a proxy, whose mutex guards it.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	gone           chan struct{} // closed by cut

	asked, answered int   // replies due and replies seen
	trap            *Trap // waits for the reply after the first trapAfter
	trapAfter       int
	deaf            bool // a reply was lost, so no later one may pass for it
	subscribed      bool
	peer            bool // the client is a replica or a sentinel
	opaque          bool // the traffic is not RESP: TLS, or replication
}

// A packet is bytes on their way. One with none stands for the hang-up.
type packet struct {
	data []byte
	due  time.Time
	held *Trap
}

func (p *Proxy) connect(client net.Conn) {
	var target string
	var keptOut bool
	p.update(func() {
		p.stats.Connections++
		target, keptOut = p.target, time.Now().Before(p.faults.keepOutUntil)
	})
	if keptOut {
		client.Close()
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		client.Close()
		return
	}
	l := &link{proxy: p, client: client, server: server, gone: make(chan struct{})}
	p.update(func() { p.links[l], l.opaque = true, p.opaque })
	requests, replies := make(chan packet, 1024), make(chan packet, 1024)
	p.workers.Go(func() { l.receive(client, requests, l.request) })
	p.workers.Go(func() { l.receive(server, replies, l.reply) })
	p.workers.Go(func() { l.deliver(server, requests, ToServer) })
	p.workers.Go(func() {
		l.deliver(client, replies, ToClient)
		p.update(l.cut)
	})
}

func (l *link) cut() {
	if l.proxy.links[l] {
		delete(l.proxy.links, l)
		close(l.gone)
		l.client.Close()
		l.server.Close()
	}
}

// A judge decides what becomes of one RESP value. It may alter the packet.
type judge func(*packet, Command) (pass bool)

// receive queues what arrives, without waiting for any of it to be delivered.
func (l *link) receive(from net.Conn, queue chan<- packet, judge judge) {
	defer close(queue)
	var unread []byte
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		var packets []packet
		packets, unread = l.split(append(unread, buffer[:n]...), judge)
		for _, p := range packets {
			queue <- p
		}
		if err != nil {
			queue <- packet{due: time.Now()}
			return
		}
	}
}

// split turns the complete values in data into as few packets as it can.
func (l *link) split(data []byte, judge judge) (packets []packet, rest []byte) {
	now := time.Now()
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	for len(data) > 0 {
		size, words, err := 0, Command(nil), errNotRESP
		if !l.opaque {
			size, words, err = parseValue(data)
		}
		if errors.Is(err, errNotRESP) {
			l.opaque, size, words = true, len(data), nil
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			break
		}
		p := packet{data: data[:size:size], due: now}
		data = data[size:]
		if !judge(&p, words) {
			continue
		}
		if last := len(packets) - 1; last >= 0 && p.data != nil && p.held == nil && p.due.Equal(packets[last].due) {
			packets[last].data = append(packets[last].data, p.data...)
		} else {
			packets = append(packets, p)
		}
	}
	return packets, data
}

func (l *link) request(out *packet, c Command) bool {
	p := l.proxy
	out.due = out.due.Add(p.latency)
	if len(c) == 0 {
		return true
	}
	p.stats.Commands++
	if l.answered >= l.asked {
		p.stats.RoundTrips++
		l.asked = l.answered
	}
	if p.recording {
		p.recorded = append(p.recorded, c)
	}
	if i := slices.IndexFunc(p.traps, func(t *Trap) bool { return t.effect != harmless && t.match(c) }); i >= 0 {
		if trap := p.traps[i]; trap.effect == holdRequest {
			out.held, trap.sprung = trap, true
		} else {
			l.trap, l.trapAfter = trap, l.asked
		}
		p.traps = slices.Delete(p.traps, i, i+1)
	}
	if len(p.rewrites) > 0 {
		c = slices.Clone(c)
		for _, change := range p.rewrites {
			c = change(c)
		}
		out.data = c.encode()
	}
	l.asked++
	switch {
	case c.Is("subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe"):
		l.subscribed = true
		l.asked += max(len(c)-2, 0) // a reply for each channel
	case c.Is("replconf"), c.Is("client") && strings.HasPrefix(c[len(c)-1], "sentinel-"):
		l.peer = true
	case c.Is("psync"):
		l.opaque = true
	}
	return true
}

func (l *link) reply(out *packet, words Command) bool {
	if l.deaf {
		return false
	}
	if l.subscribed && words.Is("message", "pmessage", "smessage") {
		out.due = out.due.Add(l.proxy.faults.messageDelay)
		return !l.proxy.faults.dropMessages
	}
	l.answered++
	if l.trap == nil || l.trap.effect == harmless || l.answered <= l.trapAfter {
		return true
	}
	l.deaf, l.trap.sprung = true, true
	out.data = nil
	return l.trap.effect == cutAtReply
}

func (l *link) deliver(to net.Conn, queue <-chan packet, way Direction) {
	for p := range queue {
		l.sleepUntil(p.due)
		l.waitForPassage(p, way)
		if p.data == nil {
			to.Close()
		} else {
			_, _ = to.Write(p.data) // whoever reads from it learns of a failure
		}
	}
}

func (l *link) waitForPassage(p packet, way Direction) {
	proxy := l.proxy
	proxy.mu.Lock()
	defer proxy.mu.Unlock()
	blocked := func() bool {
		return proxy.faults.silent&way != 0 || proxy.faults.isolated && l.peer || p.held != nil && p.held.effect == holdRequest
	}
	for proxy.links[l] && blocked() {
		proxy.changed.Wait()
	}
}

// sleepUntil ends early if the link is cut.
func (l *link) sleepUntil(due time.Time) {
	if coarse := time.Until(due) - 2*time.Millisecond; coarse > 0 {
		select {
		case <-time.After(coarse):
		case <-l.gone:
			return
		}
	}
	if left := time.Until(due); left > 0 {
		sleepExactly(left)
	}
}
