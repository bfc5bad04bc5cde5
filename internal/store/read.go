package store

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
)

// Parts says what to read of a lock, beside its state.
type Parts struct{ Queue, Key, Runs, History bool }

// Read implements [Store].
func (s *Single) Read(ctx context.Context, locks []protocol.Keys, parts Parts) ([]protocol.State, error) {
	return transport.Read(ctx, s.Deployment, func(ctx context.Context, rdb redis.Cmdable) ([]protocol.State, error) {
		pipe := rdb.Pipeline()
		readings := make([]reading, len(locks))
		for i, k := range locks {
			readings[i] = queueReading(ctx, pipe, k, parts)
		}
		now, err := readAll(ctx, pipe)
		states := make([]protocol.State, len(locks))
		for i := 0; i < len(locks) && err == nil; i++ {
			if states[i], err = readings[i].state(now.UnixMilli()); err == nil && states[i].Foreign != nil {
				err = recognise(ctx, rdb, locks[i].Lock, states[i].Foreign)
			}
		}
		return states, err
	})
}

// A reading is the commands that read one lock. Those for parts that are not wanted are empty.
type reading struct {
	fields, waiters, runs *redis.MapStringStringCmd
	history               *redis.StringSliceCmd
	kind                  *redis.StatusCmd
	ttl                   *redis.DurationCmd
	value                 *redis.StringCmd
}

func queueReading(ctx context.Context, pipe redis.Pipeliner, k protocol.Keys, parts Parts) reading {
	none := new(redis.MapStringStringCmd)
	r := reading{fields: pipe.HGetAll(ctx, k.State), waiters: none, runs: none, history: new(redis.StringSliceCmd)}
	if parts.Queue {
		r.waiters = pipe.HGetAll(ctx, k.Waiters)
	}
	if parts.Key {
		r.kind, r.ttl, r.value = pipe.Type(ctx, k.Lock), pipe.PTTL(ctx, k.Lock), pipe.GetRange(ctx, k.Lock, 0, protocol.MaxValueBytes)
	}
	if parts.Runs {
		r.runs = pipe.HGetAll(ctx, k.Runs)
	}
	if parts.History {
		r.history = pipe.LRange(ctx, k.History, 0, -1)
	}
	return r
}

// readAll runs a pipeline of reads, and returns Redis's time, or ours if the user may not ask.
// A key of an unexpected type is no failure: finding that out is part of looking.
func readAll(ctx context.Context, pipe redis.Pipeliner) (time.Time, error) {
	clock := pipe.Time(ctx)
	commands, _ := pipe.Exec(ctx) // each command has its own error
	for _, command := range commands {
		err := command.Err()
		if err != nil && fault.CauseOf(err) != fault.WrongType && (command != clock || fault.CauseOf(err) != fault.Denied) {
			return time.Time{}, err
		}
	}
	if clock.Err() != nil {
		return time.Now(), nil //nolint:nilerr // TIME is denied, so our own clock must do
	}
	return clock.Val(), nil
}

func (r reading) state(now int64) (protocol.State, error) {
	state, err := protocol.Stored{State: r.fields.Val(), Waiters: r.waiters.Val(), Runs: r.runs.Val(), History: r.history.Val()}.Parse(now)
	if r.kind != nil && r.kind.Val() != "none" && (len(state.Holders) == 0 || r.value.Val() != state.Value) {
		ttl := r.ttl.Val().Milliseconds()
		if r.ttl.Val() < 0 {
			ttl = -1
		}
		state.Foreign = protocol.NewForeign(r.kind.Val(), r.value.Val(), ttl)
	}
	return state, err
}

// recognise looks into a hash or a sorted set, but only as far as it takes to tell a lock from an application's data.
func recognise(ctx context.Context, rdb redis.Cmdable, key string, f *protocol.Foreign) error {
	switch f.Type {
	case "hash":
		return recogniseHash(ctx, rdb, key, f)
	case "zset":
		return recogniseSortedSet(ctx, rdb, key, f)
	}
	return nil
}

func recogniseHash(ctx context.Context, rdb redis.Cmdable, key string, f *protocol.Foreign) error {
	size, err := rdb.HLen(ctx, key).Result()
	if err != nil || size > protocol.MaxMembers {
		return err
	}
	fields, err := rdb.HKeys(ctx, key).Result()
	if err != nil || !protocol.RedissonFields(fields) {
		return err
	}
	slices.Sort(fields)
	values := make([]string, len(fields))
	for i, field := range fields {
		if length, err := rdb.HStrLen(ctx, key, field).Result(); err != nil || length == 0 || length > 10 {
			return err
		}
		if values[i], err = rdb.HGet(ctx, key, field).Result(); err != nil {
			return err
		}
	}
	f.RecogniseHash(fields, values)
	return nil
}

func recogniseSortedSet(ctx context.Context, rdb redis.Cmdable, key string, f *protocol.Foreign) error {
	set, err := rdb.ZRangeWithScores(ctx, key, 0, protocol.MaxMembers).Result()
	if err != nil && fault.CauseOf(err) == fault.Denied {
		return nil // it then counts as data, which is never deleted
	}
	members, scores := make([]string, len(set)), make([]float64, len(set))
	for i, z := range set {
		members[i], _ = z.Member.(string)
		scores[i] = z.Score
	}
	f.RecogniseSortedSet(members, scores)
	return err
}
