package lock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
)

// Caller is the process behind a request, in its own words.
type Caller struct {
	Host    string            `json:"host"`
	User    string            `json:"user"`
	PID     int               `json:"pid"`
	Command string            `json:"command"`
	Reason  string            `json:"reason"`
	Labels  map[string]string `json:"labels"`
}

// String returns the caller as "user@host (pid 1, command)".
func (c Caller) String() string {
	return fmt.Sprintf("%s@%s (pid %d, %s)", c.User, c.Host, c.PID, c.Command)
}

var thisProcess = sync.OnceValue(func() Caller {
	host, _ := os.Hostname() // a lock is worth having without one
	self := Caller{Host: host, User: strconv.Itoa(os.Getuid()), PID: os.Getpid(), Command: filepath.Base(os.Args[0])}
	if account, err := user.Current(); err == nil {
		self.User = account.Username
	}
	return self
})

var plainCaller = sync.OnceValue(func() string { return thisProcess().encode() })

// encodeCaller describes this process as it is stored in an entry.
func encodeCaller(command, reason string, labels map[string]string) string {
	if command == "" && reason == "" && len(labels) == 0 {
		return plainCaller()
	}
	self := thisProcess()
	self.Command, self.Reason, self.Labels = cmp.Or(command, self.Command), reason, labels
	return self.encode()
}

func (c Caller) encode() string {
	text, _ := json.Marshal(c) // strings and numbers cannot fail
	return string(text)
}

// parseCaller returns nil for text that describes nobody.
func parseCaller(text string) *Caller {
	var c Caller
	if json.Unmarshal([]byte(text), &c) != nil {
		return nil
	}
	if c.Labels == nil {
		c.Labels = map[string]string{}
	}
	return &c
}

// callerOf returns an empty Caller for such text.
func callerOf(text string) Caller {
	return *cmp.Or(parseCaller(text), &Caller{Labels: map[string]string{}})
}
