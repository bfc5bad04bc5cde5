package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

const (
	storedDir    = "testdata/stored/98148c7"
	storedPrefix = "stored00:"
)

// A relic is what an earlier release stored, moved to the present and to a prefix of the test's own.
type relic struct {
	t      *testing.T
	shift  time.Duration
	prefix string
	env    []string
}

// newRelic makes it as if the fixtures had been captured at that moment.
func newRelic(t *testing.T, at time.Time) *relic {
	r := &relic{t: t, prefix: rand.Text()[:len(storedPrefix)-1] + ":"} // a snapshot gives the length of each key
	captured, err := strconv.ParseInt(strings.TrimSpace(r.read("captured")), 10, 64)
	r.check(err)
	r.shift = at.Sub(time.UnixMilli(captured)).Truncate(time.Millisecond)
	r.env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "RLOCK_CONFIG=" + os.DevNull, "RLOCK_CONNECT_TIMEOUT=30s", "RLOCK_PREFIX=" + r.prefix}
	return r
}

// storedLock puts the fixture of that name on the shared server.
func storedLock(t *testing.T, name string, age time.Duration) *relic {
	t.Parallel()
	server := redistest.Shared(t)
	r := newRelic(t, time.Now().Add(-age))
	r.env = append(r.env, "RLOCK_REDIS="+server.URL())
	r.load(server, 0, name)
	return r
}

func (r *relic) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

var (
	unixTime   = regexp.MustCompile(`\b\d{13}(\d{3})?\b`) // in milliseconds or, as a fence, microseconds
	jsonTime   = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	quotedWord = regexp.MustCompile(`"(\\.|[^"\\])*"`)
)

// read returns a fixture with its times and its prefix changed.
func (r *relic) read(file string) string {
	data, err := os.ReadFile(filepath.Join(storedDir, file))
	r.check(err)
	text := unixTime.ReplaceAllStringFunc(string(data), func(digits string) string {
		millis, err := strconv.ParseInt(digits[:13], 10, 64)
		r.check(err)
		return strconv.FormatInt(millis+r.shift.Milliseconds(), 10) + digits[13:]
	})
	text = jsonTime.ReplaceAllStringFunc(text, func(stamp string) string {
		moment, err := time.Parse(time.RFC3339, stamp)
		r.check(err)
		return moment.Add(r.shift).Format(time.RFC3339Nano)
	})
	return strings.ReplaceAll(text, storedPrefix, r.prefix)
}

func (r *relic) load(server *redistest.Server, db int, name string) {
	pipe := server.Client().Pipeline()
	pipe.Select(r.t.Context(), db)
	for line := range strings.Lines(r.read(name + ".keys")) {
		var command []any
		for _, quoted := range quotedWord.FindAllString(line, -1) {
			word, err := strconv.Unquote(quoted)
			r.check(err)
			command = append(command, word)
		}
		pipe.Do(r.t.Context(), command...)
	}
	_, err := pipe.Exec(r.t.Context())
	r.check(err)
}

func (r *relic) write(path, text string) string {
	r.check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (r *relic) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), "rlock", args...)
	cmd.Env = r.env
	return cmd
}

// exits runs rlock, which must exit with that code, and returns its output.
func (r *relic) exits(code int, args ...string) string {
	r.t.Helper()
	var stderr bytes.Buffer
	cmd := r.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		r.t.Fatalf("rlock %q: %v, want exit %d\n%s%s", args, err, code, out, &stderr)
	}
	return string(out)
}

// start runs rlock until the test ends.
func (r *relic) start(args ...string) {
	cmd := r.command(args...)
	r.check(cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
}

// await waits until inspect shows the text.
func (r *relic) await(name, text string) {
	r.t.Helper()
	redistest.Eventually(r.t, "inspect to show "+text, func() bool {
		return strings.Contains(r.exits(0, "inspect", name, "--json"), text)
	})
}

// prints checks that rlock prints, as lines of JSON, every field that want has. It may print more fields.
func (r *relic) prints(want string, args ...string) {
	r.t.Helper()
	got := r.exits(0, append(args, "--json")...)
	if difference := lacks(r.decode(got), r.decode(want)); difference != "" {
		r.t.Errorf("rlock %q differs at %s\ngot  %s\nwant %s", args, difference, got, want)
	}
}

func (r *relic) decode(lines string) (values []any) {
	decoder := json.NewDecoder(strings.NewReader(lines))
	decoder.UseNumber()
	for decoder.More() {
		var value any
		r.check(decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}

// lacks returns the path to a part of want that got does not have, or "".
func lacks(got, want any) (path string) {
	within := func(step, got, want any) {
		if rest := lacks(got, want); rest != "" {
			path = cmp.Or(path, fmt.Sprint("/", step, rest))
		}
	}
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			within(name, fields[name], value)
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Sprintf(": %d items, want %d", len(items), len(want))
		}
		for i, item := range want {
			within(i, items[i], item)
		}
	default:
		if got != want {
			return fmt.Sprintf(": %v, want %v", got, want)
		}
	}
	return path
}

// showsAsThen checks that inspect, list and history show all that the earlier release showed.
func (r *relic) showsAsThen(name string) {
	r.t.Helper()
	info := r.read(name + ".inspect.json")
	r.prints(info, "inspect", name)
	r.prints(r.read(name+".history.json"), "history", name)
	if strings.Contains(info, `"state":"held"`) {
		r.prints(info, "list", name)
	}
}

func TestStoredDetachedLock(t *testing.T) {
	r := storedLock(t, "detached", 0)
	r.showsAsThen("detached")
	token := strings.TrimSpace(r.read("token"))
	file := r.write(filepath.Join(t.TempDir(), "token"), r.read("token"))

	r.exits(75, "acquire", "detached", "--ttl", "1m")
	r.exits(0, "extend", "detached", "--ttl", "2h", "--token-file", file)
	r.prints(`{"holders":[{"reason":"release 42","labels":{"team":"web"},"detached":true}]}`, "inspect", "detached")
	r.exits(0, "acquire", "detached", "--ttl", "1h", "--token", token)
	r.prints(`{"holders":[{"token":"`+token+`"}]}`, "inspect", "detached")
	r.exits(0, "release", "detached", "--token-file", file)
	r.prints(`{"event":"released"}{"event":"busy"}`, "history", "detached")
	r.exits(0, "run", "detached", "--", "true")
}

// Nobody is there to stop, so a forced lock stays busy until its lease ends.
func TestStoredLiveLocks(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"live", "brief"} {
		t.Run(name, func(t *testing.T) {
			r := storedLock(t, name, 0)
			r.showsAsThen(name)
			r.exits(75, "run", name, "--", "true")
			r.start("release", name, "--force")
			r.await(name, `"revoked":true`)
			r.exits(75, "run", name, "--", "true")
		})
		t.Run(name+" near the end of its lease", func(t *testing.T) {
			r := storedLock(t, name, time.Hour-10*time.Second) // the capture took 7 seconds more
			r.exits(0, "run", name, "--wait", "1m", "--", "true")
		})
	}
}

func TestStoredQueue(t *testing.T) {
	r := storedLock(t, "queue", -10*time.Second) // its waiters had only seconds left
	r.showsAsThen("queue")
	r.start("acquire", "queue", "--ttl", "1m", "--wait", "forever", "--token", "third")

	// The stored waiters come first for as long as their places last.
	r.exits(0, "release", "queue", "--token", "head")
	r.exits(75, "run", "queue", "--", "true")
	r.await("queue", `"holders":[{"token":"third"`)
}

func TestStoredPool(t *testing.T) {
	r := storedLock(t, "pool", 0)
	r.showsAsThen("pool")
	take := []string{"acquire", "pool", "--ttl", "1m", "--limit", "4"}
	r.prints(`{"slot":2}`, take...)
	r.prints(`{"slot":4}`, take...)
	r.exits(75, take...)
	r.exits(0, "release", "pool", "--token", "slot-3")
	r.prints(`{"slot":3}`, take...)
}

func TestStoredSharedLock(t *testing.T) {
	r := storedLock(t, "shared", 0)
	r.showsAsThen("shared")
	r.exits(0, "run", "shared", "--shared", "--", "true")
	for _, token := range []string{"reader-1", "reader-2"} {
		r.exits(75, "run", "shared", "--", "true")
		r.exits(0, "release", "shared", "--token", token)
	}
	r.exits(0, "run", "shared", "--", "true")
}

func TestStoredPeriodMarker(t *testing.T) {
	r := storedLock(t, "marker", 0)
	r.showsAsThen("marker")
	for range 2 { // the first call may store it anew
		r.exits(0, "run", "marker", "--once-per", "1d", "--", "false")
	}
}

func TestStoredPeriodMarkerOfYesterday(t *testing.T) {
	r := storedLock(t, "marker", 25*time.Hour)
	r.exits(1, "run", "marker", "--once-per", "1d", "--", "false")
}

func TestStoredHistory(t *testing.T) {
	r := storedLock(t, "history", 0)
	r.showsAsThen("history")

	// New lines join the old ones, and the new end finds the old start.
	r.exits(0, "release", "history", "--force")
	r.exits(3, "run", "history", "--", "sh", "-c", "exit 3")
	events := strings.Replace(r.read("history.history.json"), `"holding"`, `"forced"`, 1)
	last := strings.LastIndex(events, `{"event"`)
	r.prints(events[:last]+`{"event":"forced","reason":"holds"}{"event":"run","exit_code":3}`, "history", "history")
}

func TestStoredConfigFile(t *testing.T) {
	t.Parallel()
	server, dir := redistest.Start(t, "--requirepass", "s3cret"), t.TempDir()
	r := newRelic(t, time.Now())
	r.load(server, 2, "detached")
	r.write(filepath.Join(dir, "redis.password"), r.read("redis.password"))
	config := r.write(filepath.Join(dir, "config.yaml"), strings.Replace(r.read("config.yaml"), "127.0.0.1:23981", server.Addr, 1))
	r.env = append(r.env, "RLOCK_PREFIX=", "RLOCK_CONFIG="+config)
	r.showsAsThen("detached")
}

func TestStoredLocalSnapshot(t *testing.T) {
	t.Parallel()
	var short redistest.Standalone // t.TempDir can be too long for a socket's path
	t.Cleanup(short.Close)
	dir := filepath.Join(short.TempDir(), "local")
	r := newRelic(t, time.Now())
	r.check(os.Mkdir(dir, 0o700))
	r.write(filepath.Join(dir, "keys"), r.read("local.snapshot"))
	r.env = append(r.env, "RLOCK_LOCAL=true", "RLOCK_LOCAL_DIR="+dir)

	r.showsAsThen("local")
	r.exits(0, "run", "local-turn", "--once-per", "1d", "--", "false")
	r.exits(75, "run", "local", "--", "true")
	r.exits(0, "release", "local", "--token", "on-this-machine")
	r.exits(0, "run", "local", "--", "true")
}
