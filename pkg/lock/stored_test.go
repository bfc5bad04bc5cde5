package lock

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The formats as releases have stored them. Later releases must keep reading these.
const (
	storedEntry   = `held 1798888391123 1798888340000 1798888331123 1798888331123456 2 - 3 60000 86400000 rh id {"host":"web-2","user":"ci","pid":4211,"command":"deploy.sh","reason":"release 42","labels":{"a":"b c"}}`
	storedSummary = "1 1798888331123456 1 3 1798888391123 1798888391123 0 0 .x rlock:shared"
	storedMarker  = "1798888331123 86400000 0 1798888331123456"
	storedBrief   = "2 1798888331123456 0 60000 0 - id {\"host\":\"web-2\"}\nT\nT"
	storedEnd     = "1 end 1798888341123 7 " + storedEntry + "\n"
)

var storedAt = time.UnixMilli(1798888350000)

func TestFormat1IsRead(t *testing.T) {
	state, err := parseState(map[string]string{"lock": storedSummary, "once": storedMarker, "h:T": storedEntry}, storedAt)
	if err != nil {
		t.Fatal(err)
	}
	events, err := parseHistory([]string{storedEnd, "1 start 1798888331123 0 " + storedEntry + "\n"}, nil, storedAt)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal([]any{state.value, state.nextDue, state.holders, events})
	const caller = `"host":"web-2","user":"ci","pid":4211,"command":"deploy.sh","reason":"release 42","labels":{"a":"b c"}`
	const want = `["rlock:shared","2027-01-03T11:12:11.123Z",` +
		`[{"token":"T",` + caller + `,"since":"2027-01-02T11:12:11.123Z","limit":3,"fence":1798888331123456,"slot":2,` +
		`"renewed":"2027-01-02T11:12:20Z","expires":"2027-01-02T11:13:11.123Z"}],` +
		`[{"event":"run","time":"2027-01-02T11:12:11.123Z",` + caller + `,"fence":1798888331123456,"ended":"2027-01-02T11:12:21.123Z","exit_code":7}]]`
	if err != nil || string(got) != want {
		t.Fatalf("got  %s (%v)\nwant %s", got, err, want)
	}
}

func TestFormat2IsRead(t *testing.T) {
	state, err := parseState(map[string]string{"lock": storedBrief}, storedAt)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal([]any{state.value, state.holders})
	const want = `["T\nT",[{"token":"T\nT","host":"web-2","user":"","pid":0,"command":"","reason":"","labels":{},` +
		`"since":"2027-01-02T11:12:11.123Z","fence":1798888331123456,` +
		`"renewed":"2027-01-02T11:12:11.123Z","expires":"2027-01-02T11:13:11.123Z"}]]`
	if err != nil || string(got) != want {
		t.Fatalf("got  %s (%v)\nwant %s", got, err, want)
	}
}

// These are the scripts of the command line, whose every connection is new.
func TestScriptsFitTheFirstFlight(t *testing.T) {
	const firstFlight = 14480 // ten segments
	const keysAndArguments = 600
	for _, s := range []*script{acquireScript, renewScript, extendScript, releaseScript, revokeScript, evictScript} {
		if size := len(s.source()); size+keysAndArguments > firstFlight {
			t.Errorf("a script has %d bytes", size)
		}
	}
}

func FuzzStoredText(f *testing.F) {
	for _, seed := range []string{storedEntry, storedSummary, storedBrief, storedMarker, storedEnd, "", "1", "1 forced 1 0 \nnull", "held 1 2 x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := parseEntry(text); err == nil && (!strings.HasSuffix(text, e.details) || e.holder("").Labels == nil) {
			t.Fatalf("%q was read as %+v", text, e)
		}
		_, stateErr := parseState(map[string]string{"lock": text, "once": text, "h:": text}, storedAt)
		_, historyErr := parseHistory([]string{text}, nil, storedAt)
		if version, _, _ := strings.Cut(text, " "); version != fullFormat && (stateErr == nil && version != briefFormat || historyErr == nil) {
			t.Fatalf("%q was read, though it is not in our format", text)
		}
	})
}

func FuzzForeignValue(f *testing.F) {
	for _, seed := range []string{"", "1700000000", "9999999999999", "\x1b[2J", "\xff", "\u202e", strings.Repeat("x", 257)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		key := newForeign("string", value, -1)
		if strings.ContainsFunc(key.Value, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q is shown as %q", value, key.Value)
		}
		if unquoted, _ := strconv.Unquote(key.Value); key.Removable() && key.Value != value && unquoted != value {
			t.Fatalf("%q cannot be recovered from %q", value, key.Value)
		}
		if key.HasValue(value) != key.Removable() || key.HasValue(strconv.Quote(value)) {
			t.Fatalf("%q is not told from its quoted form", value)
		}
		if key.Removable() != (len(value) <= MaxTokenBytes) {
			t.Fatalf("a value of %d bytes is removable: %v", len(value), key.Removable())
		}
	})
}
