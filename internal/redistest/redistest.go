// Package redistest runs real Redis servers for tests: alone, replicated, under
// Sentinel or as a Cluster, and behind a [Proxy] that breaks the network on request.
//
// The program it runs is $RLOCK_TEST_SERVER, or else redis-server.
package redistest

import (
	"log"
	"os"
	"slices"
	"time"
)

// T is the part of testing.TB that this package needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Standalone is a T for where there is no test: TestMain, examples and programs.
// The zero value is ready for use by one goroutine.
type Standalone struct{ cleanups []func() }

// Helper does nothing.
func (*Standalone) Helper() {}

// Fatalf cleans up and ends the program.
func (s *Standalone) Fatalf(format string, args ...any) {
	s.Close()
	log.Fatalf(format, args...)
}

// Cleanup leaves f for Close to call.
func (s *Standalone) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// TempDir returns a new directory, which Close removes.
func (s *Standalone) TempDir() string {
	dir, err := os.MkdirTemp("", "redistest")
	must(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Close runs the clean-ups, newest first.
func (s *Standalone) Close() {
	cleanups := s.cleanups
	s.cleanups = nil
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}

// patience is long enough for a failover on a busy machine.
const patience = time.Minute

// Eventually waits until done reports true, and fails the test if it never does.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	start := time.Now()
	// done may start a process. Asking less often as time passes keeps many waiting tests from slowing each other down.
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond+time.Since(start)/4, 200*time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up after %v waiting for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %v", err)
	}
}
