package embedded

import (
	"io"
	"strconv"
	"time"
)

// Keys returns the keys that have not expired.
func (s *Store) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tick()
	return s.redis.Keys()
}

// Restore runs the commands of a Dump.
func (s *Store) Restore(commands [][]string) {
	nobody := newPeer(io.Discard)
	for _, command := range commands {
		s.do(nobody, command...)
	}
}

// Dump returns the commands that make the keys again.
func (s *Store) Dump() (commands [][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().Round(0)
	s.redis.SetTime(now)
	for _, key := range s.redis.Keys() {
		if command := s.recreate(key); command != nil {
			commands = append(commands, command)
		}
		if ttl := s.redis.TTL(key); ttl > 0 {
			commands = append(commands, []string{"PEXPIREAT", key, strconv.FormatInt(now.Add(ttl).UnixMilli(), 10)})
		}
	}
	return commands
}

// recreate covers the types that locks use. Reading a key by its own type cannot fail.
func (s *Store) recreate(key string) (command []string) {
	switch s.redis.Type(key) {
	case "string":
		value, _ := s.redis.Get(key)
		command = []string{"SET", key, value}
	case "list":
		items, _ := s.redis.List(key)
		command = append([]string{"RPUSH", key}, items...)
	case "hash":
		fields, _ := s.redis.HKeys(key)
		command = []string{"HSET", key}
		for _, field := range fields {
			command = append(command, field, s.redis.HGet(key, field))
		}
	case "zset":
		scores, _ := s.redis.SortedSet(key)
		command = []string{"ZADD", key}
		for member, score := range scores {
			command = append(command, strconv.FormatFloat(score, 'f', -1, 64), member)
		}
	}
	return command
}
