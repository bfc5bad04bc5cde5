package protocol_test

import (
	"slices"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// A party is a holder or waiter in the model.
type party struct {
	*protocol.Request
	deadline   int64
	slot       int64
	confirmed  bool // it knows of its grant
	revoked    bool
	released   bool // by its owner, while a step was attached
	left       bool // it has sent its release, and asks for nothing more
	step       *protocol.Request
	stepUntil  int64
	entry      *protocol.Entry // as it last saw it
	stepEntry  *protocol.Entry
	unstarted  bool // its release said so
	stepFailed bool
}

// A model is a fair lock with priorities, turns and steps, written without regard to cost.
type model struct {
	now            int64
	holders, queue []*party
	foreign        bool
	done           *party // whose turn is the latest that is used up
	doneWell       bool
	keys           map[string]bool
}

func (m *model) fits(p *party) bool {
	if m.foreign || m.underWay(p) {
		return false
	} else if len(m.holders) == 0 {
		return true
	}
	limit := m.holders[0].Limit
	return limit == p.Limit && (limit == protocol.SharedLimit || int64(len(m.holders)) < limit)
}

func covers(run, p *party) bool {
	return p.Once != "" && run.Once == p.Once || p.Turn != 0 && p.Turn <= run.Turn
}

func (m *model) underWay(p *party) bool {
	return !p.Again && slices.ContainsFunc(m.holders, func(h *party) bool { return h != p && covers(h, p) })
}

func (m *model) taken(p *party) bool {
	if p.Again || p.Once != "" {
		return !p.Again && m.keys[p.Once]
	}
	retries := m.done != nil && (p.Retry && !m.doneWell || m.done == p || m.done.unstarted) && p.Turn >= m.done.Turn
	return m.done != nil && covers(m.done, p) && !retries
}

func (m *model) grant(p *party) {
	if p.Limit > 0 {
		for p.slot = 1; slices.ContainsFunc(m.holders, func(h *party) bool { return h.slot == p.slot }); {
			p.slot++
		}
	}
	m.holders = append(m.holders, p)
}

// enqueue puts p behind all that have its priority or a higher one.
func (m *model) enqueue(p *party) {
	at := slices.IndexFunc(m.queue, func(other *party) bool { return other.Priority < p.Priority })
	if at < 0 {
		at = len(m.queue)
	}
	m.queue = slices.Insert(m.queue, at, p)
}

func (m *model) promote() {
	for len(m.queue) > 0 && (len(m.holders) == 0 || m.holders[0].Limit != 0) {
		switch head := m.queue[0]; {
		case m.underWay(head), !m.taken(head) && !m.fits(head):
			return
		case !m.taken(head):
			m.grant(head)
		}
		m.queue = m.queue[1:]
	}
}

func (m *model) holds(p *party) bool { return slices.Contains(m.holders, p) }

func (m *model) remove(p *party) {
	is := func(other *party) bool { return other == p }
	m.holders, m.queue = slices.DeleteFunc(m.holders, is), slices.DeleteFunc(m.queue, is)
}

// finish removes a holder, whose turn is used up unless its work never started or is to be retried.
func (m *model) finish(p *party, started, succeeded bool) {
	m.remove(p)
	succeeded = succeeded && !p.spoilt()
	switch {
	case !started || !succeeded && p.Retry:
	case p.Once != "":
		m.keys[p.Once] = true
	case p.Turn != 0 && (m.done == nil || m.done.Turn <= p.Turn):
		m.done, m.doneWell = p, succeeded
	}
}

// spoilt reports whether a step has failed, or has yet to say how it ended.
func (p *party) spoilt() bool { return p.stepFailed || p.step != nil && !p.step.Keeper }

func (m *model) attached(p *party) bool { return p.step != nil && p.stepUntil >= m.now }

// revoke reports whether the holder is gone at once.
func (m *model) revoke(p *party, byOwner bool) (gone bool) {
	switch {
	case p.Detached && !m.attached(p):
		m.finish(p, true, byOwner && !p.revoked)
		return true
	case !p.revoked:
		p.revoked, p.released = true, byOwner && p.Detached
		if m.attached(p) {
			p.deadline = p.stepUntil
		}
	}
	return false
}

func (m *model) advance(millis int64) {
	m.now += millis
	for _, p := range slices.Concat(m.holders, m.queue) {
		if p.deadline < m.now {
			m.finish(p, m.holds(p) && (p.confirmed || p.revoked), false)
		}
	}
}
