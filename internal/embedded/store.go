// Package embedded is a Redis inside this process, for --local and for package locktest.
package embedded

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	resp "github.com/alicebob/miniredis/v2/server"
)

// A Store is miniredis made to behave like Redis where locks depend on it: it runs
// one command at a time, on a wall clock that stands still during a script.
type Store struct {
	mu     sync.Mutex
	redis  *miniredis.Miniredis
	runID  string
	forgot time.Time // when it last may have forgotten a holder; zero if never

}

// New returns an empty store, which vouches that it has forgotten no holder.
func New() (*Store, error) {
	s := &Store{redis: miniredis.NewMiniRedis(), runID: rand.Text()}
	conn, err := s.redis.Dial() // the one way to start it with no TCP listener
	if err != nil {
		return nil, err
	}
	s.tick()
	s.redis.ClockTTL(true)
	s.redis.Server().SetPreHook(s.intercept)
	return s, conn.Close()
}

// tick drops the monotonic reading, which would stop keys from ageing while the machine sleeps.
func (s *Store) tick() { s.redis.SetTime(time.Now().Round(0)) }

func (s *Store) do(peer *resp.Peer, command ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tick()
	s.redis.Server().Dispatch(peer, command)
}

// Serve answers a client until it leaves.
func (s *Store) Serve(conn net.Conn) {
	requests, peer := bufio.NewReader(conn), newPeer(impatient{conn})
	for !peer.Closed() {
		command, err := ReadCommand(requests)
		if err != nil {
			break
		}
		s.do(peer, command...)
		peer.Flush()
	}
	conn.Close()
	s.do(peer, "UNSUBSCRIBE")
}

func newPeer(w io.Writer) *resp.Peer { return resp.NewPeer(bufio.NewWriter(w)) }

// WriteCommands writes commands as a client sends them.
func WriteCommands(w io.Writer, commands ...[]string) {
	peer := newPeer(w)
	for _, command := range commands {
		peer.WriteStrings(command)
	}
	peer.Flush()
}

// ReadCommand reads one command as a client sends it.
func ReadCommand(r *bufio.Reader) ([]string, error) {
	value, err := resp.ParseReply(r)
	if err != nil {
		return nil, err
	}
	items, _ := value.([]any)
	var command []string
	for _, item := range items {
		if word, ok := item.(string); ok {
			command = append(command, word)
		}
	}
	if len(command) == 0 || len(command) != len(items) {
		return nil, errors.New("not a command")
	}
	return command, nil
}

// impatient hangs up on a client that has stopped reading, since all others wait meanwhile.
type impatient struct{ net.Conn }

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(time.Second)) // fails only where Write will
	n, err := c.Conn.Write(p)
	if err != nil {
		c.Close()
	}
	return n, err
}
