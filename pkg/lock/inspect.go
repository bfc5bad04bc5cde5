package lock

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// inspectBatch is how many locks are read in one pipeline.
const inspectBatch = 500

// Inspect returns who holds a lock and who waits for it. It runs no script and
// writes nothing, so a read-only user may call it.
func (c *Client) Inspect(ctx context.Context, name string) (Info, error) {
	if err := checkName(name); err != nil {
		return Info{}, err
	}
	infos, err := c.inspect(ctx, []string{name})
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

func (c *Client) inspect(ctx context.Context, names []string) ([]Info, error) {
	views, err := gather(ctx, c.servers, func(ctx context.Context, s *server) (infos []Info, err error) {
		err = s.read(ctx, func(ctx context.Context) error {
			infos, err = c.inspectOn(ctx, s.reader(), names)
			return err
		})
		return infos, err
	})
	if err != nil {
		return nil, err
	}
	if len(c.servers) > 1 {
		for i := range names {
			views[0][i] = c.consensus(views, i)
		}
	}
	return views[0], nil
}

// reading is the commands that read one lock.
type reading struct {
	state, waiters *redis.MapStringStringCmd
	kind           *redis.StatusCmd
	ttl            *redis.DurationCmd
	value          *redis.StringCmd
}

func (c *Client) inspectOn(ctx context.Context, rdb redis.Cmdable, names []string) ([]Info, error) {
	pipe := rdb.Pipeline()
	readings := make([]reading, len(names))
	for i, name := range names {
		k := c.keys(name)
		readings[i] = reading{
			state: pipe.HGetAll(ctx, k.state), waiters: pipe.HGetAll(ctx, k.waiters),
			kind: pipe.Type(ctx, k.lock), ttl: pipe.PTTL(ctx, k.lock), value: pipe.GetRange(ctx, k.lock, 0, MaxTokenBytes),
		}
	}
	now, err := readAll(ctx, pipe)
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(names))
	for i, name := range names {
		if infos[i], err = readings[i].info(name, now); err != nil {
			return nil, err
		}
		if key := infos[i].Foreign; key != nil && key.Type == "hash" {
			if err := key.readHash(ctx, rdb, c.keys(name).lock); err != nil {
				return nil, err
			}
		}
	}
	return infos, nil
}

// readAll runs a pipeline of reads, and returns Redis's time, or ours if the user may not ask.
// A key of an unexpected type is no failure: finding that out is part of looking.
func readAll(ctx context.Context, pipe redis.Pipeliner) (time.Time, error) {
	clock := pipe.Time(ctx)
	commands, failure := pipe.Exec(ctx)
	for _, command := range commands {
		switch err := command.Err(); {
		case err == nil:
		case redis.HasErrorPrefix(err, "WRONGTYPE") || command == clock && redis.IsPermissionError(err):
			failure = nil
		default:
			return time.Time{}, err
		}
	}
	if clock.Err() != nil {
		return time.Now().UTC(), failure
	}
	return clock.Val().UTC(), failure
}

func (r reading) info(name string, now time.Time) (Info, error) {
	state, err := parseState(r.state.Val(), now)
	if err != nil {
		return Info{}, err
	}
	info := Info{Name: name, State: StateFree, Holders: state.holders, Waiters: []Request{}, NextDue: state.nextDue, Now: now}
	if len(info.Holders) > 0 {
		info.State = StateHeld
	}
	if kind := r.kind.Val(); kind != "none" && (len(info.Holders) == 0 || r.value.Val() != state.value) {
		info.State, info.Foreign = StateForeign, newForeign(kind, r.value.Val(), r.ttl.Val())
	}
	waiters, err := liveEntries(r.waiters.Val(), "", now)
	for _, w := range waiters {
		info.Waiters = append(info.Waiters, w.Request)
	}
	return info, err
}

// storedState is what a lock's state hash says.
type storedState struct {
	holders []Holder
	value   string // that the lock's key should have
	nextDue time.Time
}

func parseState(fields map[string]string, now time.Time) (state storedState, err error) {
	if brief, ok := strings.CutPrefix(fields["lock"], briefFormat+" "); ok {
		return parseBriefState(brief, now)
	}
	if summary, ok := fields["lock"]; ok {
		r := record{rest: summary}
		if r.version(); r.err != nil {
			return state, r.err
		}
		for range 8 { // counts and bounds that only the scripts need
			r.word()
		}
		state.value = r.rest
	}
	if marker, ok := fields["once"]; ok {
		r := record{rest: marker}
		if due, period := r.number(), r.number(); r.err != nil {
			return state, r.err
		} else if due > 0 {
			state.nextDue = timeOf(due + period)
		}
	}
	state.holders, err = liveEntries(fields, "h:", now)
	return state, err
}

func parseBriefState(brief string, now time.Time) (storedState, error) {
	text, token, _ := strings.Cut(brief, "\n")
	r := record{rest: text}
	fence := r.number()
	if r.err != nil {
		return storedState{}, r.err
	}
	holders, err := liveEntries(map[string]string{token: briefEntry(fence, r.rest)}, "", now)
	return storedState{holders: holders, value: token}, err
}

// liveEntries returns the unexpired entries among the fields with the given prefix, in order.
func liveEntries(fields map[string]string, prefix string, now time.Time) ([]Holder, error) {
	live := []Holder{}
	for field, text := range fields {
		if token, ok := strings.CutPrefix(field, prefix); ok {
			e, err := parseEntry(text)
			if err != nil {
				return nil, err
			}
			if e.deadline >= now.UnixMilli() {
				live = append(live, e.holder(token))
			}
		}
	}
	slices.SortFunc(live, func(a, b Holder) int { return cmp.Compare(a.Fence, b.Fence) })
	return live, nil
}

// consensus merges what a quorum's servers say of lock i. It leaves out
// a holder that too many of them have never heard of.
func (c *Client) consensus(views [][]Info, i int) Info {
	needed := len(views) - (len(c.servers)-1)/2
	merged := views[0][i]
	merged.State, merged.Holders, merged.Foreign = StateFree, []Holder{}, nil
	seen, foreign := map[string]int{}, 0
	for _, view := range views {
		for _, h := range view[i].Holders {
			if seen[h.id]++; seen[h.id] == needed {
				merged.State, merged.Holders = StateHeld, append(merged.Holders, c.withoutQuorumFence(h))
			}
		}
		if view[i].Foreign != nil {
			if foreign++; foreign == needed {
				merged.Foreign = view[i].Foreign
			}
		}
	}
	if merged.Foreign != nil {
		merged.State = StateForeign
	}
	slices.SortStableFunc(merged.Holders, func(a, b Holder) int { return a.Since.Compare(b.Since) })
	return merged
}
