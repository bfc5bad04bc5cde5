package connect

import (
	"context"
	"sync"
)

// witness is Server.Witness.
func (g *group) witness(ctx context.Context, runID string, replicated bool) bool {
	if runID == "" {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	address := sync.OnceValue(func() string { return g.addressOf(ctx, runID) })

	p := g.poll(ctx)
	heard := map[string]bool{} // by id, since a sentinel can have several addresses
	size, yes := g.listed, 0
	for a, more := p.next(); more; a, more = p.next() {
		if a.err == nil && !heard[a.id] {
			heard[a.id] = true
			size = max(size, a.size, len(heard))
			for _, peer := range a.peers {
				if !heard[peer["runid"]] {
					p.ask(peer.addr())
				}
			}
			if a.steady && (replicated || !a.spare) && (a.runID == runID || a.primary == address()) && a.primary == g.currentRoute().addr {
				yes++
			}
		}
		if yes > size/2 {
			return true
		}
		if undecided := min(p.pending, size-len(heard)); len(heard) > 0 && yes+undecided <= size/2 {
			return false
		}
	}
	return false
}

// addressOf returns the address that we dial, if the server there has this run_id now.
// Sentinels know a primary by its address, and are slow to learn a new run_id.
func (g *group) addressOf(ctx context.Context, runID string) string {
	r := g.currentRoute()
	if g.client.InfoMap(ctx, "server").Item("Server", "run_id") != runID || g.currentRoute() != r {
		return ""
	}
	return r.addr
}
