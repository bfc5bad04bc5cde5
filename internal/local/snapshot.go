package local

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"
)

// A snapshot is a series of RESP arrays: [magic, format], the commands that make
// the keys again, and [magic, status].
const (
	magic  = "rlock-local"
	format = "1"
)

// A status tells the next server how this one ended.
type status string

const (
	running  status = "running"  // it may have had clients, who will want their locks back
	finished status = "finished" // it had none
)

func (s *store) save(path string, status status) error {
	var data bytes.Buffer
	out := newPeer(&data)
	out.WriteStrings([]string{magic, format})
	for _, command := range s.dump() {
		out.WriteStrings(command)
	}
	out.WriteStrings([]string{magic, string(status)})
	out.Flush()
	if err := os.WriteFile(path+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (s *store) dump() (commands [][]string) {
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
func (s *store) recreate(key string) (command []string) {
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

// load returns a store with the keys that were saved. It admits to being new,
// which makes callers wait, only if its predecessor may have had clients.
func load(path string) (*store, error) {
	commands, status, err := readSnapshot(path)
	if err != nil {
		return nil, err
	}
	s, err := newStore()
	if err != nil {
		return nil, err
	}
	if status == finished {
		s.started = s.started.Add(-time.Minute)
	}
	nobody := newPeer(io.Discard)
	for _, command := range commands {
		s.redis.Server().Dispatch(nobody, command)
	}
	return s, nil
}

// readSnapshot takes a damaged file, as a power cut can leave, for a crash that saved nothing.
func readSnapshot(path string) (commands [][]string, _ status, _ error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, finished, nil
	} else if err != nil {
		return nil, "", err
	}
	r := bufio.NewReader(bytes.NewReader(data))
	next := func() []string {
		command, _ := readCommand(r)
		return command
	}
	isMark := func(record []string) bool { return len(record) == 2 && record[0] == magic }

	if header := next(); isMark(header) && header[1] != format {
		return nil, "", fmt.Errorf("it has format %q, from another version of rlock; this one reads format %s", header[1], format)
	}
	for record := next(); record != nil; record = next() {
		if isMark(record) {
			return commands, status(record[1]), nil
		}
		commands = append(commands, record)
	}
	return nil, running, nil
}
