package lock

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// scanCount keeps each SCAN to a few milliseconds of the server's time.
const scanCount = 5000

// ListOptions narrow [Client.List].
type ListOptions struct {
	// Pattern is a Redis glob for the names. With one, other clients' keys that
	// could be locks are listed too; without, only rlock's own.
	Pattern string
	// Scanning, if set, is told now and then how many candidates have been found.
	Scanning func(found int)
}

// List returns the locks that are held or waited for, by name. It only reads, with SCAN.
func (c *Client) List(ctx context.Context, options ListOptions) ([]Info, error) {
	if err := checkLength("pattern", len(options.Pattern), MaxNameBytes); err != nil {
		return nil, err
	}
	found, err := gather(ctx, c.servers, func(ctx context.Context, s *server) ([]string, error) {
		return s.scan(ctx, options)
	})
	if err != nil {
		return nil, err
	}
	names := slices.Concat(found...)
	slices.Sort(names)
	inUse := []Info{}
	for batch := range slices.Chunk(slices.Compact(names), inspectBatch) {
		infos, err := c.inspect(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, info := range infos {
			if len(info.Holders)+len(info.Waiters) > 0 || options.Pattern != "" && info.Foreign != nil && info.Foreign.Removable() {
				inUse = append(inUse, info)
			}
		}
		options.report(len(names))
	}
	return inUse, nil
}

func (o ListOptions) report(found int) {
	if o.Scanning != nil {
		o.Scanning(found)
	}
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// scan returns the names that may be locks.
func (s *server) scan(ctx context.Context, options ListOptions) ([]string, error) {
	if err := s.read(ctx, s.probe); err != nil {
		return nil, err
	}
	match := globEscaper.Replace(s.config.Prefix) + cmp.Or(options.Pattern, "*"+stateKind)
	var mu sync.Mutex
	var names []string
	err := s.eachPrimary(ctx, func(ctx context.Context, rdb *redis.Client) error {
		for cursor, done := uint64(0), false; !done; done = cursor == 0 {
			var page []string
			err := s.read(ctx, func(ctx context.Context) error {
				keys, next, err := rdb.Scan(ctx, cursor, match, scanCount).Result()
				if err == nil {
					page, cursor = keys, next
				}
				return err
			})
			if err != nil {
				return err
			}
			mu.Lock()
			for _, key := range page {
				if name, ok := s.nameOf(key, options.Pattern == ""); ok {
					names = append(names, name)
				}
			}
			options.report(len(names))
			mu.Unlock()
		}
		return nil
	})
	if err != nil {
		return nil, explain(err)
	}
	return names, nil
}

// nameOf returns the name of the lock that a key is, or is the state of.
func (s *server) nameOf(key string, isState bool) (name string, ok bool) {
	if isState {
		if key, ok = lockOfState(key); !ok {
			return "", false
		}
	}
	name, ok = strings.CutPrefix(key, s.config.Prefix)
	return name, ok && checkName(name) == nil
}
