package protocol

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// MaxValueBytes is the longest token, and the longest string that is taken for another client's lock.
	MaxValueBytes = 256
	// MaxMembers is the largest hash or sorted set that is taken for one.
	MaxMembers = 100
)

// Foreign is a key that stands where a lock would, and that rlock did not write.
type Foreign struct {
	Type     string
	TTL      int64  // -1 if it never expires
	Kind     string // a guess at who wrote it; "data" if it does not look like a lock
	Value    string // fit to show
	Deadline int64  // for the kinds that store one
	// Content is what [DeleteForeign] compares. It is nil for data.
	Content []string
}

type shape struct {
	kind    string
	pattern *regexp.Regexp
}

const uuidPattern = `[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`

// Compiled on first use: a run never needs them.
var (
	shapes = sync.OnceValue(func() []shape {
		return []shape{
			{"deadline-ms", regexp.MustCompile(`^\d{13}$`)},
			{"deadline-s", regexp.MustCompile(`^\d{10}$`)},
			{"uuid", regexp.MustCompile(`^` + uuidPattern + `$`)},
			{"redsync", regexp.MustCompile(`^[A-Za-z0-9+/]{22}==$`)},
			{"redis-py", regexp.MustCompile(`^[0-9a-f]{32}$`)},
			{"redislock", regexp.MustCompile(`^[A-Za-z0-9_-]{21}[AQgw]`)}, // 16 bytes of base64 end so
		}
	})
	redissonField = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(mode|` + uuidPattern + `:\d+(:write)?)$`)
	})
	symfonyToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9+/]{43}=$`) })
)

// NewForeign describes a key from its type, the start of its value and its PTTL.
func NewForeign(redisType, value string, ttl int64) *Foreign {
	f := &Foreign{Type: redisType, Kind: "data", TTL: max(ttl, -1)}
	if redisType != "string" || len(value) > MaxValueBytes {
		return f
	}
	f.Value, f.Kind, f.Content = printable(value), "unknown", []string{value}
	if f.Value != value && len(value) == 24 {
		f.Kind = "rueidislock"
	}
	if i := slices.IndexFunc(shapes(), func(s shape) bool { return s.pattern.MatchString(value) }); i >= 0 {
		f.Kind = shapes()[i].kind
	}
	number, _ := strconv.ParseInt(value, 10, 64) // the shape says whether it is one
	switch f.Kind {
	case "deadline-ms":
		f.Deadline = number
	case "deadline-s":
		f.Deadline = number * 1000
	}
	return f
}

func printable(value string) string {
	if !utf8.ValidString(value) || strings.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(value)
	}
	return value
}

// RedissonFields reports whether a hash with these fields may be a Redisson lock.
func RedissonFields(fields []string) bool {
	stranger := func(field string) bool { return !redissonField().MatchString(field) }
	return len(fields) > 0 && !slices.Equal(fields, []string{"mode"}) && !slices.ContainsFunc(fields, stranger)
}

// RecogniseHash marks the key as a Redisson lock, if the values of its [RedissonFields] agree.
func (f *Foreign) RecogniseHash(fields, values []string) {
	var content, shown []string
	for i, value := range values {
		if _, notCount := strconv.Atoi(value); notCount != nil && value != "read" && value != "write" {
			return
		}
		content, shown = append(content, fields[i], value), append(shown, fields[i]+"="+value)
	}
	f.Kind, f.Value, f.Content = "redisson", strings.Join(shown, " "), content
}

// RecogniseSortedSet marks the key as a Symfony lock, if it is one. Its members are its holders' tokens and,
// for a writer, __write__. Their scores are deadlines in ms.
func (f *Foreign) RecogniseSortedSet(members []string, scores []float64) {
	readers := !slices.ContainsFunc(members, func(m string) bool { return !symfonyToken().MatchString(m) })
	long := slices.ContainsFunc(members, func(m string) bool { return len(m) > MaxValueBytes })
	if len(members) == 0 || len(members) > MaxMembers || long || !readers && !slices.Contains(members, "__write__") {
		return
	}
	if slices.Min(scores) >= 1e12 && slices.Max(scores) < 1e13 {
		f.Kind, f.Value, f.Content, f.Deadline = "symfony", printable(strings.Join(members, " ")), members, int64(slices.Max(scores))
	}
}
