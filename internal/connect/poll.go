package connect

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

type answer struct {
	view
	err error
}

// A poll is one question to many sentinels at once. The group learns from each
// answer, also from those that come after the poll has been abandoned.
type poll struct {
	group     *group
	asked     map[string]bool
	pending   int
	answers   chan answer
	abandoned <-chan struct{}
}

// poll asks all known sentinels. Answers can be read until ctx ends, which it must.
func (g *group) poll(ctx context.Context) *poll {
	g.mu.Lock()
	known := slices.Collect(maps.Keys(g.sentinels))
	g.mu.Unlock()
	p := &poll{group: g, asked: map[string]bool{}, answers: make(chan answer), abandoned: ctx.Done()}
	for _, addr := range known {
		p.ask(addr)
	}
	return p
}

func (p *poll) ask(addr string) {
	if p.asked[addr] {
		return
	}
	p.asked[addr] = true
	p.pending++
	go func() {
		g := p.group
		ctx, cancel := context.WithTimeout(context.Background(), g.options.DialTimeout)
		defer cancel()
		var a answer
		if a.view, a.err = fetchView(ctx, g.sentinel(addr), g.master); a.err != nil {
			a.err = fmt.Errorf("sentinel %s: %w", addr, a.err)
		}
		g.learn(addr, a)
		select {
		case p.answers <- a:
		case <-p.abandoned:
		}
	}()
}

// next waits for an answer, and reports false if no more will come.
func (p *poll) next() (answer, bool) {
	if p.pending > 0 {
		select {
		case a := <-p.answers:
			p.pending--
			return a, true
		case <-p.abandoned:
		}
	}
	return answer{}, false
}
