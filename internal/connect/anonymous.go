package connect

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/fault"
)

// anonymous is the hook for a client with no credentials. It skips HELLO, which would
// spend a round trip on asking for what is already so, and it explains a missing password.
type anonymous struct{}

func (anonymous) DialHook(next redis.DialHook) redis.DialHook { return next }

func (anonymous) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return nil
		}
		return explain(ctx, next(ctx, cmd), func(ping redis.Cmder) error { return next(ctx, ping) }, cmd)
	}
}

func (anonymous) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return explain(ctx, next(ctx, cmds), func(ping redis.Cmder) error { return next(ctx, []redis.Cmder{ping}) }, cmds...)
	}
}

// explain replaces err with NOAUTH if that is its cause. A server that wants a password
// says so only for short commands: on a script, it reports a protocol error or hangs up.
func explain(ctx context.Context, err error, send func(redis.Cmder) error, failed ...redis.Cmder) error {
	var cause error
	switch {
	case err == nil:
	case slices.ContainsFunc(failed, func(cmd redis.Cmder) bool { return unauthenticated(cmd.Err()) }), unauthenticated(err):
		cause = errNoAuth
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		cause = send(redis.NewStatusCmd(ctx, "ping"))
	}
	if !redis.IsAuthError(cause) {
		return err
	}
	for _, cmd := range failed {
		cmd.SetErr(cause)
	}
	return cause
}

func unauthenticated(err error) bool {
	return fault.CauseOf(err) == fault.Login
}

const errNoAuth = serverError("NOAUTH Authentication required.")

// A serverError is a redis.Error.
type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}
