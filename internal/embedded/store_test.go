package embedded

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func start(t *testing.T) (*Store, *redis.Client) {
	t.Parallel()
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: time.Minute,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return s.Dial(), nil },
	})
	t.Cleanup(func() { client.Close() })
	return s, client
}

func wantFields(t *testing.T, reply *redis.Cmd, fields ...string) {
	t.Helper()
	text, err := reply.Text()
	for _, field := range fields {
		if !strings.Contains(text, "\n"+field) {
			t.Errorf("%v: no %q in %q, %v", reply.Args(), field, text, err)
		}
	}
}

func TestInfo(t *testing.T) {
	s, client := start(t)
	memory := []string{"maxmemory:0\r", "maxmemory_policy:noeviction\r"}
	wantFields(t, client.Do(t.Context(), "INFO"), append(memory, "redis_mode:local\r", "process_id:", "run_id:"+s.runID, "role:master\r")...)
	wantFields(t, client.Eval(t.Context(), "return redis.call('INFO', 'memory')", nil), memory...)
}

func TestAFlushIsAdmittedForAWhile(t *testing.T) {
	s, client := start(t)
	for _, flush := range [][]any{{"flushdb"}, {"FLUSHALL", "ASYNC"}, {"EVAL", "return redis.call('FLUSHDB')", 0}} {
		wantFields(t, client.Do(t.Context(), "INFO"), "rlock_intact:1")
		if err := client.Do(t.Context(), flush...).Err(); err != nil {
			t.Fatal(err)
		}
		wantFields(t, client.Do(t.Context(), "INFO"), "rlock_intact:0")
		s.mu.Lock()
		s.forgot = s.forgot.Add(-doubtTime)
		s.mu.Unlock()
	}
}

func TestLongPipeline(t *testing.T) {
	_, client := start(t)
	word := strings.Repeat("x", 1000)
	replies, err := client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for range 1000 {
			p.Echo(t.Context(), word)
		}
		return nil
	})
	if err != nil || replies[999].(*redis.StringCmd).Val() != word {
		t.Errorf("the last reply is wrong: %v", err)
	}
}
