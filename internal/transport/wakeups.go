package transport

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
)

// wakeups tells a client's waiters that their turn has come, and its keepers that they are released.
// They share one channel, subscribed on each node where one of them is, since only
// that node can tell whether we are still there. A wake-up is a hint: they also poll.
type wakeups struct {
	channel string

	mu      sync.Mutex
	callers map[string]chan<- *protocol.Entry // by the id of their call
}

func newWakeups() *wakeups {
	return &wakeups{channel: "rlock:" + uuid.NewString(), callers: map[string]chan<- *protocol.Entry{}}
}

// Expect returns where call id hears of a change to its entry, until Forget. nil means "ask again".
func (d *Deployment) Expect(id string) <-chan *protocol.Entry {
	wake := make(chan *protocol.Entry, 1)
	d.wakeups.mu.Lock()
	defer d.wakeups.mu.Unlock()
	d.wakeups.callers[id] = wake
	return wake
}

// Forget undoes Expect.
func (d *Deployment) Forget(id string) {
	d.wakeups.mu.Lock()
	defer d.wakeups.mu.Unlock()
	delete(d.wakeups.callers, id)
}

// deliver drops the news if its caller is gone or has yet to take the last.
func (w *wakeups) deliver(id string, e *protocol.Entry) {
	select {
	case w.callers[id] <- e:
	default:
	}
}

// A subscription is a node's, from the attempt to make it. One that was denied stays, so that it is not tried again.
type subscription struct {
	live   atomic.Bool
	cancel context.CancelFunc
}

func (n *node) listening() bool {
	s := n.subscription.Load()
	return s != nil && s.live.Load()
}

func (n *node) unsubscribe() {
	if s := n.subscription.Swap(nil); s != nil {
		s.cancel()
	}
}

// Listen subscribes in the background on the server that gave r, unless that is done or denied.
func (r *Result) Listen() {
	n := r.node
	if n.subscription.Load() != nil {
		return
	}
	ctx, cancel := context.WithCancel(n.ctx)
	s := &subscription{cancel: cancel}
	if !n.subscription.CompareAndSwap(nil, s) {
		cancel()
		return
	}
	go func() {
		defer cancel()
		if err := n.listen(ctx, s); fault.CauseOf(err) != fault.Denied {
			n.subscription.CompareAndSwap(s, nil)
		}
		if s.live.Swap(false) {
			n.wakeups.askAll()
		}
	}()
}

func (n *node) listen(ctx context.Context, s *subscription) error {
	w := n.wakeups
	setup, cancel := context.WithTimeout(ctx, n.config.Timeout)
	defer cancel()
	sub := n.rdb.Subscribe(setup, w.channel)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { sub.Close() })() // nothing else interrupts a read
	if _, err := sub.Receive(setup); err != nil {
		return err
	}
	s.live.Store(true)
	w.askAll()
	for {
		message, err := sub.ReceiveMessage(ctx)
		if err != nil {
			return err
		}
		if e, err := protocol.ParseEntry(message.Payload); err == nil {
			w.mu.Lock()
			w.deliver(cmp.Or(e.Step, e.ID), e)
			w.mu.Unlock()
		}
	}
}

// askAll has every caller tell the server how to reach it now.
func (w *wakeups) askAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.callers {
		w.deliver(id, nil)
	}
}
