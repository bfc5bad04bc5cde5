package e2e

import (
	"flag"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/rlock-dev/rlock/cmd" // so that a change to the program voids cached results
	"github.com/rlock-dev/rlock/internal/redistest"
)

// binDir holds rlock, built as it is shipped, and the worker.
var binDir string

func TestMain(m *testing.M) {
	var t redistest.Standalone
	defer t.Close()
	if err := flag.Set("test.parallel", "32"); err != nil { // the tests mostly wait
		t.Fatalf("%v", err)
	}
	// A signal that we were started to ignore would be ignored by every job too.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}

	binDir = t.TempDir()
	build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", filepath.Join(binDir, "rlock"), "..")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	if err := os.CopyFS(binDir, os.DirFS("testdata")); err != nil {
		t.Fatalf("%v", err)
	}
	m.Run()
}
