package fault

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Cause is why a command failed.
type Cause int

// The causes that mean that the server did not answer.
const (
	Unknown Cause = iota
	Timeout
	Network // a dial, a read or a write failed
	TLS
)

// The causes that are a server's reply.
const (
	Refused   Cause = iota + TLS + 1 // for some reason not below
	Login                            // the password is wrong or missing
	Database                         // SELECT failed
	KeyDenied                        // by the user's ACL
	Denied                           // the command, by the ACL or because the server lacks it
	NoScript
	ReadOnly
	Redirected // to another node of a Cluster
	CrossSlot
	WrongType
	Loading
	Unready // any other state that ends by itself, such as a failover
	TooManyClients
	Full
	CannotSave // MISCONF
	NewFormat  // raised by our scripts
)

// replies are tried in order. An error that a script ran into has its code in the middle, on Redis 6.2 at least.
var replies = []struct {
	cause Cause
	texts []string
}{
	{NewFormat, []string{"RLOCKFORMAT "}},
	{NoScript, []string{"NOSCRIPT "}},
	{Login, []string{"WRONGPASS", "NOAUTH", "ERR AUTH", "'auth'", "`auth`", "Protocol error: unauthenticated"}},
	{Database, []string{"DB index", "ERR SELECT", "'select'"}},
	{KeyDenied, []string{"keys used", "access a key", "' key", "can't access at least one of the keys"}},
	{Full, []string{"OOM "}}, // before Denied, since it says "not allowed"
	{Denied, []string{"NOPERM", "ACL failure", "can't run this command", "can't publish", "unknown command", "not allowed", "not supported"}},
	{ReadOnly, []string{"READONLY "}},
	{Redirected, []string{"MOVED ", "ASK "}},
	{CrossSlot, []string{"CROSSSLOT "}},
	{WrongType, []string{"WRONGTYPE "}},
	{Loading, []string{"LOADING "}},
	{Unready, []string{"TRYAGAIN ", "CLUSTERDOWN ", "MASTERDOWN ", "BUSY ", "UNBLOCKED ", "NOREPLICAS ", "WAIT cannot be used with"}},
	{TooManyClients, []string{"max number of clients"}},
	{CannotSave, []string{"MISCONF "}},
}

// CauseOf classifies an error from go-redis, or one of ours that stands for it.
func CauseOf(err error) Cause {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		text := WithoutEcho(reply)
		for _, r := range replies {
			for _, known := range r.texts {
				if strings.Contains(text, known) {
					return r.cause
				}
			}
		}
		return Refused
	}
	network, _ := errors.AsType[net.Error](err)
	_, operation := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
	case errors.Is(err, ErrReplica):
		return ReadOnly
	case errors.Is(err, ErrNoAnswer), errors.Is(err, redis.ErrPoolTimeout), network != nil && network.Timeout():
		return Timeout
	case strings.Contains(err.Error(), "tls: "), strings.Contains(err.Error(), "x509: "): // a peer's alert has no type that we could name
		return TLS
	case operation, failedCall(err, "read", "write"), IsDialError(err),
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return Network
	}
	return Unknown
}

// IsDialError reports whether no connection could be made, and we were told so at once.
func IsDialError(err error) bool {
	_, lookUp := errors.AsType[*net.DNSError](err)
	return lookUp || failedCall(err, "connect")
}

// failedCall looks below net.OpError, which go-redis strips from the errors of a handshake.
func failedCall(err error, names ...string) bool {
	call, ok := errors.AsType[*os.SyscallError](err)
	return ok && slices.Contains(names, call.Syscall)
}

// IsReply reports whether the server answered, if only to refuse.
func (c Cause) IsReply() bool { return c >= Refused }

// Transient reports whether the same command may succeed a moment later.
func (c Cause) Transient() bool {
	switch c {
	case Timeout, Network, NoScript, ReadOnly, Redirected, Loading, Unready, TooManyClients:
		return true
	}
	return false
}

// Retryable reports whether an error may go away by itself.
func Retryable(err error) bool {
	return CauseOf(err).Transient() || errors.Is(err, ErrUnconfirmed) || errors.Is(err, ErrUnsettled)
}

// WithoutEcho returns an error's text up to where a server repeats a command that it does not know, as that may be AUTH.
func WithoutEcho(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}
