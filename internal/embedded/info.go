package embedded

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	resp "github.com/alicebob/miniredis/v2/server"
)

// doubtTime is how long a store that may have forgotten holders says so. Live ones have reclaimed their locks long before.
const doubtTime = 10 * time.Second

// AdmitLoss has the store say, for a while, that it may have forgotten holders.
func (s *Store) AdmitLoss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgot = time.Now()
}

// intercept sees every command before miniredis does, also those of scripts. The caller holds s.mu.
func (s *Store) intercept(peer *resp.Peer, command string, args ...string) (answered bool) {
	switch command {
	case "FLUSHDB", "FLUSHALL":
		s.forgot = time.Now()
	case "INFO":
		peer.WriteBulk(s.info(args))
		return true
	}
	return false
}

// info returns the sections of INFO that are named, or all of them.
// rlock_intact:1 tells a client that it need not wait for holders to reclaim their locks.
func (s *Store) info(names []string) string {
	intact := 0
	if time.Since(s.forgot) > doubtTime {
		intact = 1
	}
	sections := []struct{ name, fields string }{
		{"Server", fmt.Sprintf("redis_mode:local\r\nprocess_id:%d\r\nrun_id:%s\r\nrlock_intact:%d\r\n", os.Getpid(), s.runID, intact)},
		{"Memory", "maxmemory:0\r\nmaxmemory_policy:noeviction\r\n"},
		{"Replication", "role:master\r\nconnected_slaves:0\r\n"},
	}
	var text []string
	for _, section := range sections {
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, section.name) }) {
			text = append(text, "# "+section.name+"\r\n"+section.fields)
		}
	}
	return strings.Join(text, "\r\n")
}
