package local

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	resp "github.com/alicebob/miniredis/v2/server"
)

// A store is miniredis made to behave like Redis where locks depend on it: it runs
// one command at a time, on a wall clock that stands still during a script.
type store struct {
	mu      sync.Mutex
	redis   *miniredis.Miniredis
	runID   string
	started time.Time // as INFO tells it
}

func newStore() (*store, error) {
	s := &store{redis: miniredis.NewMiniRedis(), runID: rand.Text(), started: time.Now()}
	conn, err := s.redis.Dial() // the one way to start it with no TCP listener
	if err != nil {
		return nil, err
	}
	s.tick()
	s.redis.ClockTTL(true)
	s.redis.Server().SetPreHook(s.answerInfo)
	return s, conn.Close()
}

// tick drops the monotonic reading, which would stop keys from ageing while the machine sleeps.
func (s *store) tick() { s.redis.SetTime(time.Now().Round(0)) }

func (s *store) answerInfo(peer *resp.Peer, command string, args ...string) (answered bool) {
	if command != "INFO" || len(args) > 0 && !strings.EqualFold(args[0], "server") {
		return false
	}
	peer.WriteBulk(fmt.Sprintf("# Server\r\nredis_mode:local\r\nprocess_id:%d\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n",
		os.Getpid(), s.runID, time.Since(s.started)/time.Second))
	return true
}

func (s *store) do(peer *resp.Peer, command ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tick()
	s.redis.Server().Dispatch(peer, command)
}

// serve answers a client until it leaves.
func (s *store) serve(conn net.Conn) {
	requests, peer := bufio.NewReader(conn), newPeer(impatient{conn})
	for !peer.Closed() {
		command, err := readCommand(requests)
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

func readCommand(r *bufio.Reader) ([]string, error) {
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
