package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

const exitTimedOut = 124

// script starts a shell script as a CI runner would, with the programs from install in its PATH.
func (s *scene) script(text string) *process {
	cmd := s.command("bash", "-ec", `PATH=$PWD:$PATH; `+text)
	stderr := must(os.CreateTemp(s.dir, "stderr"))
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = s.stdout, stderr
	p := start(cmd)
	p.stderr = stderr.Name()
	return s.own(p)
}

// install has a shell write the program. A file that we wrote could still be open in another test's child, and so too busy to run.
func (s *scene) install(program, text string) {
	check(s.command("sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0"`, program, text).Run())
}

// recipe returns the first block of code under a heading of docs/ci.md, for the scene's lock.
func recipe(heading string) string {
	block := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```\\w+\n(.*?)```").FindStringSubmatch(read("../docs/ci.md"))
	return strings.ReplaceAll(block[1], "staging", lockName)
}

// backends make a scene on each kind of deployment.
var backends = map[string]func(*testing.T) *scene{
	"standalone": newScene,
	"local": func(t *testing.T) *scene {
		var short redistest.Standalone // the test's directory can be too long for a socket's path
		t.Cleanup(short.Close)
		return sceneWith(t, "RLOCK_LOCAL=true", "RLOCK_LOCAL_DIR="+filepath.Join(short.TempDir(), "local"))
	},
	"cluster": func(t *testing.T) *scene { return sceneWith(t, "RLOCK_REDIS="+redistest.StartCluster(t, 0).URL()) },
	"quorum": func(t *testing.T) *scene {
		urls := []string{redistest.Start(t).URL(), redistest.Start(t).URL(), redistest.Start(t).URL()}
		return sceneWith(t, "RLOCK_QUORUM=true", "RLOCK_REDIS="+strings.Join(urls, " "))
	},
}

// startRival is queueRival for any deployment.
func (s *scene) startRival() {
	s.Helper()
	s.rival = s.own(s.run(lockName, "worker rival", "--wait=forever"))
	s.awaitSaid(s.rival, "held by")
}
