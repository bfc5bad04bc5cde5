package embedded

import (
	"net"
	"sync"
	"time"
)

// Dial returns a connection to the store that never leaves this process.
func (s *Store) Dial() net.Conn {
	client, server := net.Pipe()
	go s.Serve(&buffered{Conn: server})
	return client
}

// buffered makes writes to a net.Pipe return at once, as those to a socket do. Otherwise a client that
// is still sending a pipeline and a server that is already answering it would wait for each other.
type buffered struct {
	net.Conn
	mu      sync.Mutex
	unsent  []byte
	sending bool
}

func (b *buffered) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unsent = append(b.unsent, p...)
	if !b.sending {
		b.sending = true
		go b.send()
	}
	return len(p), nil
}

// SetWriteDeadline does nothing, since Write never waits.
func (*buffered) SetWriteDeadline(time.Time) error { return nil }

func (b *buffered) send() {
	for data := b.take(); len(data) > 0; data = b.take() {
		_, _ = b.Conn.Write(data) // it fails only on a closed pipe, which the next read reports
	}
}

func (b *buffered) take() (data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, b.unsent = b.unsent, nil
	b.sending = len(data) > 0
	return data
}
