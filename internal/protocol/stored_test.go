package protocol_test

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/protocol"
)

// The formats as releases have stored them. Later releases must keep reading these.
const (
	details = `{"host":"web-2","user":"ci","pid":4211,"command":"deploy.sh","reason":"release 42","labels":{"a":"b c"}}`

	entry1   = `held 1798888391123 1798888340000 1798888331123 1798888331123456 2 - 3 60000 86400000 rh id ` + details
	summary1 = "1 1798888331123456 1 3 1798888391123 1798888391123 0 0 .x rlock:shared"
	marker1  = "1798888331123 86400000 0 1798888331123456"
	end1     = "1 end 1798888341123 7 " + entry1 + "\n"
	summary2 = "2 1798888331123456 0 60000 0 - id " + details + "\nT\nT"

	entry3   = `held 1798888391123 1798888340000 1798888331123 1798888331123456 2 - id=id ttl=60000 limit=3 pool=eu%2Cus%2Cperf turn=1798848000000 turn_end=1798934400000 retry=1 history=1 keep=3024000000 ` + details
	summary3 = "3 1798888331123456 1 3 1798888391123 1798888391123 0 0 .x 1801912332123 0 1801912331123 0 eu%2Cus%2Cperf rlock:shared"
	end3     = "3 end 1798888341123 7 " + entry3 + "\n"
	epoch3   = "3 1798888000000 1798888002000 5d3dc120 1798888330000 10.0.0.2:6379,10.0.0.3:6379"

	storedAt = 1798888350000
)

func TestEachFormatIsRead(t *testing.T) {
	for want, stored := range map[string]protocol.Stored{
		`rlock:shared T 1798888331123456 slot 2 of 3 "" until 1798888391123, next 1798974731123, end 7`: {
			State: map[string]string{"lock": summary1, "once": marker1, "h:T": entry1}, History: []string{end1},
		},
		"T\nT T\nT 1798888331123456 slot 0 of 0 \"\" until 1798888391123, next 0": {State: map[string]string{"lock": summary2}},
		`rlock:shared T 1798888331123456 slot 2 of 3 "eu,us,perf" until 1798888391123, next 1798934400000, end 7`: {
			State: map[string]string{"lock": summary3, "h:T": entry3}, History: []string{end3},
		},
	} {
		state, err := stored.Parse(storedAt)
		if err != nil || len(state.Holders) != 1 {
			t.Fatalf("%+v, %v", state, err)
		}
		h := state.Holders[0]
		parts := []string{fmt.Sprintf("%s %s %d slot %d of %d %q until %d, next %d", state.Value, h.Token, h.Fence, h.Slot, h.Limit, h.Pool, h.Deadline, state.NextDue)}
		for _, line := range state.History {
			parts = append(parts, fmt.Sprint(line.Kind, " ", line.Number))
		}
		if got := strings.Join(parts, ", "); got != want || h.Details != details || h.ID != "id" || h.TTL != 60000 {
			t.Errorf("got  %s, %+v\nwant %s", got, h, want)
		}
	}
	want := protocol.Epoch{Since: 1798888000000, Opens: 1798888002000, RunID: "5d3dc120", Short: 1798888330000, Replicas: []string{"10.0.0.2:6379", "10.0.0.3:6379"}}
	if got := protocol.ParseEpoch(epoch3); !reflect.DeepEqual(got, want) {
		t.Errorf("the marker is read as %+v", got)
	}
}

func TestEveryTermIsStored(t *testing.T) {
	var terms protocol.Terms
	for _, field := range reflect.ValueOf(&terms).Elem().Fields() {
		switch field.Kind() {
		case reflect.String:
			field.SetString("a b={c}\n%\xff")
		case reflect.Bool:
			field.SetBool(true)
		default:
			field.SetInt(-7)
		}
	}
	e, err := protocol.ParseEntry((&protocol.Entry{Phase: protocol.PhaseHeld, Terms: terms, Details: details}).String())
	if err != nil || e.Terms != terms || e.Details != details {
		t.Fatalf("got %+v, %v", e, err)
	}
}

func TestTermOfALaterReleaseIsKept(t *testing.T) {
	l := newTestLock(t)
	ask := l.ask("T", "id")
	ask.Details = "from_the_future=42 " + details // these follow the terms
	l.expect(ask, protocol.Held)
	r := l.expect(protocol.Extend{Call: l.call(), Token: "T"}, protocol.Held)
	if !strings.Contains(r.Entry.String(), " from_the_future=42 ") {
		t.Fatalf("the entry is now %s", r.Entry)
	}
}

func TestInfoOfOtherServers(t *testing.T) {
	for text, want := range map[string]protocol.ServerInfo{
		"": {},
		"role:master\r\nslave0:ip=::1,port=2,state=online\r\nslave1:ip=a,port=1,state=wait_bgsave\r\nslave_priority:1\r\n": {Role: "master", Replicas: []string{"[::1]:2"}},
		"role:master\r\nslave0:ip=a,port=1,offset=7,lag=0\r\n":                                                             {Role: "master", Replicas: []string{"a:1"}},
		"role:active-replica\r\n":                          {Role: "active-replica", ActiveActive: true},
		"crdt_config_version:1\r\n":                        {ActiveActive: true},
		"maxmemory:0\r\nmaxmemory_policy:allkeys-lru\r\n":  {Policy: "allkeys-lru", Eviction: protocol.EvictsNothing},
		"maxmemory_policy:allkeys-lru\r\n":                 {Policy: "allkeys-lru", Eviction: protocol.EvictsAll},
		"maxmemory:9\r\nmaxmemory_policy:volatile-ttl\r\n": {Policy: "volatile-ttl", Eviction: protocol.EvictsVolatile},
	} {
		if got := protocol.ParseInfo(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q is read as %+v", text, got)
		}
	}
}

func FuzzStoredText(f *testing.F) {
	for _, seed := range []string{entry1, summary1, summary2, marker1, end1, entry3, summary3, end3, epoch3, "", "1", "1 forced 1 0 \nnull", "held 1 2 x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := protocol.ParseEntry(text); err == nil && !strings.HasSuffix(text, e.Details) {
			t.Fatalf("%q was read as %+v", text, e)
		}
		protocol.ParseEpoch(text)
		_, _ = protocol.Stored{State: map[string]string{"once": text, "h:": text, "turn": text}}.Parse(storedAt)
		_, stateErr := protocol.Stored{State: map[string]string{"lock": text}}.Parse(storedAt)
		_, lineErr := protocol.ParseLine(text)
		version, _, _ := strings.Cut(text, " ")
		if known := text == "" || version == "1" || version == "3"; !known && (stateErr == nil && version != "2" || lineErr == nil) {
			t.Fatalf("%q was read, though it is not in our format", text)
		}
	})
}

func FuzzForeignValue(f *testing.F) {
	for _, seed := range []string{"", "1700000000", "9999999999999", "\x1b[2J", "\xff", "\u202e", strings.Repeat("x", 257)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		key := protocol.NewForeign("string", value, -1)
		if strings.ContainsFunc(key.Value, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q is shown as %q", value, key.Value)
		}
		removable := key.Content != nil
		if unquoted, _ := strconv.Unquote(key.Value); removable && (key.Value != value && unquoted != value || key.Content[0] != value) {
			t.Fatalf("%q cannot be recovered from %q", value, key.Value)
		}
		if removable != (len(value) <= protocol.MaxValueBytes) {
			t.Fatalf("a value of %d bytes is removable: %v", len(value), removable)
		}
	})
}
