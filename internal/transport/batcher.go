package transport

import (
	"context"
	"runtime"
	"sync"
)

const maxBatch = 256

// A batcher sends a lone request at once. When there are more, it gathers them into pipelines.
// go-redis can pipeline by itself, but would not keep a WAIT on its script's connection.
type batcher struct {
	limit    int // of pipelines under way, each on its own connection
	exchange func([]*request)
	idle     chan struct{} // workers that have nothing to do wait here, until closed ends
	closed   <-chan struct{}

	mu      sync.Mutex
	busy    int // workers
	sending int // requests
	backlog []*request
	called  bool // a worker is on its way to the backlog
}

func newBatcher(ctx context.Context, pipelines int, exchange func([]*request)) *batcher {
	return &batcher{limit: pipelines, exchange: exchange, idle: make(chan struct{}), closed: ctx.Done()}
}

func (b *batcher) add(req *request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backlog = append(b.backlog, req)
	b.callWorker()
}

// ifIdle lets send take the place of a worker, unless any is busy.
func (b *batcher) ifIdle(send func()) bool {
	b.mu.Lock()
	if b.busy > 0 {
		b.mu.Unlock()
		return false
	}
	b.busy++
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.busy--
		b.callWorker()
	}()
	send()
	return true
}

// callWorker prefers an idle worker, whose stack has already grown. b.mu is held.
func (b *batcher) callWorker() {
	if b.called || b.busy == b.limit || len(b.backlog) == 0 {
		return
	}
	b.called = true
	b.busy++
	select {
	case b.idle <- struct{}{}:
	default:
		go b.work()
	}
}

func (b *batcher) work() {
	for {
		batch := b.take()
		b.exchange(batch)

		b.mu.Lock()
		b.busy, b.sending = b.busy-1, b.sending-len(batch)
		more := !b.called && len(b.backlog) > 0
		if more {
			b.called = true
			b.busy++
		}
		b.mu.Unlock()
		for _, req := range batch {
			req.done <- struct{}{}
		}
		if more {
			continue
		}
		select {
		case <-b.idle:
		case <-b.closed:
			return
		}
	}
}

func (b *batcher) take() []*request {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.busy > 1 {
		b.mu.Unlock()
		runtime.Gosched() // callers that are about to ask can then come along
		b.mu.Lock()
	}
	// An even share, so that the server works on one batch while others travel.
	size := min(len(b.backlog), maxBatch, 1+(len(b.backlog)+b.sending)/(b.limit-1))
	batch := b.backlog[:size:size]
	b.backlog, b.sending, b.called = b.backlog[size:], b.sending+size, false
	b.callWorker()
	return batch
}
