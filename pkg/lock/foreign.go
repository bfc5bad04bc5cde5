package lock

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
)

// Foreign is a key that stands where a lock would, and that rlock did not write.
// It may be another client's lock, or an application's data.
type Foreign struct {
	// Type is the key's Redis type.
	Type string `json:"type"`
	// Value is the content of a removable key. One that is not printable text is quoted as in Go.
	Value string `json:"value"`
	// TTLMillis is the time that the key has left, or -1 if it never expires.
	TTLMillis int64 `json:"ttl_ms"`
	// Kind guesses from the value's shape who wrote it: "uuid", "redsync", "redislock", "redis-py",
	// "rueidislock", "redisson", "deadline-ms", "deadline-s" or "unknown". It is "data" if not removable.
	Kind string `json:"kind"`
	// Deadline is what the value says, for the two kinds of deadline lock.
	Deadline time.Time `json:"deadline,omitzero"`

	content []string // a string's value, or a hash's fields and values
}

// Removable reports whether the key could be a lock: a short string, or a Redisson hash.
func (f *Foreign) Removable() bool { return f.content != nil }

// HasValue reports whether the key is a string with exactly this value, which [Foreign.Value] may show quoted.
func (f *Foreign) HasValue(value string) bool { return slices.Equal(f.content, []string{value}) }

const maxRedissonFields = 100

type shape struct {
	kind    string
	pattern *regexp.Regexp
}

const uuidPattern = `[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`

// Compiled on first use: a run never needs them.
var (
	shapes = sync.OnceValue(func() []shape {
		return []shape{
			{string(DeadlineMillis), regexp.MustCompile(`^\d{13}$`)},
			{string(DeadlineSeconds), regexp.MustCompile(`^\d{10}$`)},
			{"uuid", regexp.MustCompile(`^` + uuidPattern + `$`)},
			{"redsync", regexp.MustCompile(`^[A-Za-z0-9+/]{22}==$`)},
			{"redis-py", regexp.MustCompile(`^[0-9a-f]{32}$`)},
			{"redislock", regexp.MustCompile(`^[A-Za-z0-9_-]{21}[AQgw]`)}, // 16 bytes of base64 end so
		}
	})
	redissonField = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(mode|` + uuidPattern + `:\d+(:write)?)$`)
	})
)

// newForeign describes a key from its type, the start of its value and its PTTL.
func newForeign(redisType, value string, ttl time.Duration) *Foreign {
	f := &Foreign{Type: redisType, Kind: "data", TTLMillis: -1}
	if ttl >= 0 {
		f.TTLMillis = ttl.Milliseconds()
	}
	if redisType != "string" || len(value) > MaxTokenBytes {
		return f
	}
	f.Value, f.Kind, f.content = value, "unknown", []string{value}
	if !utf8.ValidString(value) || strings.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) }) {
		f.Value = strconv.Quote(value)
		if len(value) == 24 {
			f.Kind = "rueidislock"
		}
	}
	if i := slices.IndexFunc(shapes(), func(s shape) bool { return s.pattern.MatchString(value) }); i >= 0 {
		f.Kind = shapes()[i].kind
	}
	number, _ := strconv.ParseInt(value, 10, 64) // the shape says whether it is one
	switch Compat(f.Kind) {
	case DeadlineMillis:
		f.Deadline = timeOf(number)
	case DeadlineSeconds:
		f.Deadline = timeOf(number * 1000)
	}
	return f
}

// readHash recognises a Redisson lock. It reads a hash's values only
// once its size and field names have ruled out anything else.
func (f *Foreign) readHash(ctx context.Context, rdb redis.Cmdable, key string) error {
	size, err := rdb.HLen(ctx, key).Result()
	if err != nil || size > maxRedissonFields {
		return err
	}
	fields, err := rdb.HKeys(ctx, key).Result()
	stranger := func(field string) bool { return !redissonField().MatchString(field) }
	if err != nil || len(fields) == 0 || slices.Equal(fields, []string{"mode"}) || slices.ContainsFunc(fields, stranger) {
		return err
	}
	slices.Sort(fields)
	var content, shown []string
	for _, field := range fields {
		if length, err := rdb.HStrLen(ctx, key, field).Result(); err != nil || length == 0 || length > 10 {
			return err
		}
		value, err := rdb.HGet(ctx, key, field).Result()
		if _, notCount := strconv.Atoi(value); err != nil || notCount != nil && value != "read" && value != "write" {
			return err
		}
		content, shown = append(content, field, value), append(shown, field+"="+value)
	}
	f.Kind, f.Value, f.content = "redisson", strings.Join(shown, " "), content
	return nil
}
