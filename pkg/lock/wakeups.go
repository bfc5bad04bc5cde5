package lock

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
)

// The states of a node's subscription.
const (
	unsubscribed int32 = iota
	subscribing
	subscribed
	denied
)

// noChannel marks a waiter that polls.
const noChannel = "-"

// wakeups tells a client's waiters that their turn has come. They share one channel,
// subscribed on each node where one of them waits, since only that node can tell
// whether we are still there. A wake-up is a hint: waiters also poll.
type wakeups struct {
	channel string

	mu      sync.Mutex
	waiters map[string]chan<- entry // by the id of their call
}

func newWakeups() *wakeups {
	return &wakeups{channel: "rlock:" + uuid.NewString(), waiters: map[string]chan<- entry{}}
}

// expect returns where call id hears of its grant. An empty entry means "ask again".
func (w *wakeups) expect(id string) <-chan entry {
	wake := make(chan entry, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters[id] = wake
	return wake
}

func (w *wakeups) forget(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.waiters, id)
}

func (w *wakeups) channelOn(n *node) string {
	if n.subscription.Load() == subscribed {
		return w.channel
	}
	return noChannel
}

// listenOn subscribes in the background until ctx ends, unless that is done or denied.
func (w *wakeups) listenOn(ctx context.Context, n *node, timeout time.Duration) {
	if n.subscription.CompareAndSwap(unsubscribed, subscribing) {
		go w.listen(ctx, n, timeout)
	}
}

func (w *wakeups) listen(ctx context.Context, n *node, timeout time.Duration) {
	setup, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sub := n.rdb.Subscribe(setup, w.channel)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { sub.Close() })() // nothing else interrupts a read

	if _, err := sub.Receive(setup); err != nil {
		if redis.IsPermissionError(err) {
			n.subscription.Store(denied)
		} else {
			n.subscription.Store(unsubscribed)
		}
		return
	}
	w.change(n, subscribed)
	defer w.change(n, unsubscribed)
	for {
		message, err := sub.ReceiveMessage(ctx)
		if err != nil {
			return
		}
		if e, err := parseEntry(message.Payload); err == nil {
			w.mu.Lock()
			offer(w.waiters[e.id], e)
			w.mu.Unlock()
		}
	}
}

// change has every waiter tell the server how to reach it now.
func (w *wakeups) change(n *node, state int32) {
	n.subscription.Store(state)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, wake := range w.waiters {
		offer(wake, entry{})
	}
}

// offer sends unless the receiver is gone or has yet to take the last value.
func offer[T entry | struct{}](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
