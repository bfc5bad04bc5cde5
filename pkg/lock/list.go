package lock

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/store"
)

// readBatch is how many locks are read in one pipeline.
const readBatch = 500

// ListOptions narrow [Client.List], [Client.Status] and [Client.Timeline].
type ListOptions struct {
	// Pattern is a Redis glob for the names. With one, other clients' keys that
	// could be locks are listed too; without, only rlock's own.
	Pattern string
	// Scanning, if set, is told now and then how many candidates have been found.
	Scanning func(found int)
}

// List returns the locks that are held or waited for, by name. It only reads, with SCAN.
func (c *Client) List(ctx context.Context, options ListOptions) ([]Info, error) {
	infos := []Info{}
	err := c.each(ctx, options, protocol.StateGlob, store.Parts{Queue: true, Key: true}, func(name string, state *protocol.State) {
		if inUse(state, options) {
			infos = append(infos, infoOf(name, state))
		}
	})
	return infos, err
}

func inUse(state *protocol.State, options ListOptions) bool {
	return len(state.Holders)+len(state.Waiters) > 0 || options.Pattern != "" && state.Foreign != nil && state.Foreign.Content != nil
}

// each reads the locks that options ask for, in order. Without a pattern, those are the ones with a key that matches glob.
func (c *Client) each(ctx context.Context, options ListOptions, glob string, parts store.Parts, visit func(string, *protocol.State)) error {
	if err := cmp.Or(checkLength("pattern", len(options.Pattern), MaxNameBytes), c.usable(ctx)); err != nil {
		return err
	}
	if options.Scanning == nil {
		options.Scanning = func(int) {}
	}
	names, err := c.scan(ctx, options, glob)
	if err != nil {
		return err
	}
	return c.read(ctx, names, parts, func(i int, state *protocol.State) {
		if visit(names[i], state); i%readBatch == 0 {
			options.Scanning(len(names))
		}
	})
}

func (c *Client) read(ctx context.Context, names []string, parts store.Parts, visit func(int, *protocol.State)) error {
	for from := 0; from < len(names); from += readBatch {
		var locks []protocol.Keys
		for _, name := range names[from:min(from+readBatch, len(names))] {
			locks = append(locks, c.keys(name))
		}
		states, err := c.store.Read(ctx, locks, parts)
		if err != nil {
			return err
		}
		for i := range states {
			visit(from+i, &states[i])
		}
	}
	return nil
}

// scan returns the names that may be locks. With a pattern, one SCAN finds both the locks' own keys and their companions.
func (c *Client) scan(ctx context.Context, options ListOptions, glob string) ([]string, error) {
	pattern := options.Pattern
	if pattern != "" && !strings.ContainsAny(pattern, `*?[\`) && checkName(pattern) == nil {
		return []string{pattern}, nil
	} else if _, err := matchName(pattern, ""); err != nil {
		return nil, invalid("the pattern has a [ with no ], or ends with a backslash")
	} else if pattern != "" {
		glob = pattern + "*"
	}
	names := map[string]struct{}{}
	err := c.store.Scan(ctx, protocol.EscapeGlob(c.config.Prefix)+glob, func(keys []string) {
		for _, key := range keys {
			key, kind := protocol.SplitKey(key)
			name, ours := strings.CutPrefix(key, c.config.Prefix)
			matches, _ := matchName(pattern, name)
			if ours && (matches || pattern == "" && kind != "") && checkName(name) == nil {
				names[name] = struct{}{}
			}
		}
		options.Scanning(len(names))
	})
	return slices.Sorted(maps.Keys(names)), err
}

// matchName is Redis's glob. It hides slashes from path.Match, which would not let * match them. No name has a NUL.
func matchName(pattern, name string) (bool, error) {
	return path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
}
