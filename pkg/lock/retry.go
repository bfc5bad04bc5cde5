package lock

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// persist calls try until it succeeds, fails for good, or the budget or ctx ends.
// It always tries once. Every script survives being replayed, so a try that
// hears nothing gets half of the time and leaves the rest for another.
func (s *server) persist(ctx context.Context, budget time.Duration, try func(deadline time.Time) error) error {
	end := time.Now().Add(budget)
	patience := min(budget, s.config.Timeout/2)
	var failure error
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		left := time.Until(end)
		err := try(time.Now().Add(min(patience, left)))
		if err == nil {
			return nil
		}
		if failure == nil || !timedOut(err) || left >= patience { // a hurried last try has no news
			failure = err
		}
		if !s.passing(err) || time.Until(end) < 2*pause {
			return explain(failure)
		}
		if err := sleep(ctx, pause); err != nil {
			return cutShort(explain(failure), err)
		}
	}
}

// passing reports whether an error may go away by itself. A server that has never
// answered and refuses at once is more likely mistyped than restarting.
func (s *server) passing(err error) bool {
	var op *net.OpError
	switch {
	case errors.Is(err, redis.ErrClosed):
		return false
	case fromRedis(err):
		prefixes := []string{"LOADING", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "MOVED", "ASK", "UNBLOCKED", "NOSCRIPT", "NOREPLICAS"}
		failingOver := strings.Contains(err.Error(), "READONLY") && (s.reached.Load() || s.config.Witness != nil)
		return failingOver || slices.ContainsFunc(prefixes, func(p string) bool { return redis.HasErrorPrefix(err, p) })
	case errors.Is(err, ErrUnavailable):
		return errors.Is(err, ErrUnconfirmed)
	case errors.As(err, &op) && (op.Op == "read" || op.Op == "write"):
		return true
	}
	return s.reached.Load() || timedOut(err) || errors.Is(err, io.EOF)
}

func fromRedis(err error) bool {
	var refusal redis.Error
	return errors.As(err, &refusal)
}

func timedOut(err error) bool {
	var network net.Error
	return errors.As(err, &network) && network.Timeout()
}

// explain turns what go-redis reports into one of our errors.
func explain(err error) error {
	text := err.Error()
	switch {
	case errors.Is(err, ErrUnavailable):
		return err
	case timedOut(err):
		// Not wrapped: it would pass for the end of the caller's own context.
		return errorOf(ErrUnavailable, "no answer in time")
	case !fromRedis(err):
		return errorOf(ErrUnavailable, "%w", err)
	case redis.HasErrorPrefix(err, "CROSSSLOT"):
		return errorOf(ErrInvalid, "on a Cluster, braces in a lock name must form a hash tag, as in {app}:job")
	case strings.Contains(text, "READONLY"):
		return errorOf(ErrUnavailable, "the server is a read-only replica; locks need its primary")
	}
	if newer := regexp.MustCompile(`RLOCKFORMAT (\w+)`).FindStringSubmatch(text); newer != nil {
		return formatError(newer[1])
	}
	return errorOf(ErrUnavailable, "%w", err)
}

// cutShort is an obstacle that outlasted the caller's context.
func cutShort(obstacle, contextErr error) error { return kindError{obstacle, contextErr} }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
