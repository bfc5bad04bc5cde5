package cmd

import (
	"errors"
	"slices"
	"strings"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// explain names the server in an error that is about it, and adds what to do.
func (s *session) explain(err error) error {
	if _, explained := errors.AsType[*ui.Problem](err); explained {
		return err
	} else if errors.Is(err, lock.ErrNotALock) {
		return ui.Problemf(err, "%v", err).Hint("choose another name, or keep locks apart from data with --prefix lock:")
	} else if !errors.Is(err, lock.ErrUnavailable) {
		return err
	}
	p := ui.Problemf(err, "cannot use %s: %s", s.serverNames(), fault.WithoutEcho(err))
	p.Hints = s.remedies(err)
	return p
}

// remedies assume no more than that the user can change the server's settings somewhere. A hosted one has no CONFIG SET.
func (s *session) remedies(err error) []string {
	for _, r := range []struct {
		kind  error
		hints []string
	}{
		{lock.ErrEviction, []string{
			"set its maxmemory-policy to noeviction or a volatile-* one, in redis.conf or the provider's console",
			"or pass --allow-eviction, and accept that two jobs may overlap when its memory is full",
		}},
		{fault.ErrNoWait, []string{"allow the user +wait, or pass --replicas 0 and accept that a failover may lose the lock"}},
		{fault.ErrReplaced, []string{"point --redis at the new primary, or at a name that follows it"}},
		{lock.ErrUnconfirmed, []string{"bring the replicas back, or pass --replicas 0 and accept that a failover may lose the lock"}},
		{fault.ErrActiveActive, []string{"use a database that has one primary"}},
		{lock.ErrClockSkew, []string{"run NTP on this machine and on the server"}},
		{lock.ErrStarting, []string{"try again; if this lasts, something keeps flushing or restarting the server"}},
		{fault.ErrFormat, []string{"another host has a newer rlock; install that version here"}},
	} {
		if errors.Is(err, r.kind) {
			return r.hints
		}
	}
	if s.settings.Local.Value {
		return []string{"set " + config.VariableLocalDir + " to keep it in another directory that only you can enter"}
	}
	switch fault.CauseOf(err) {
	case fault.Login:
		return slices.Concat(s.servers[0].LoginHints, []string{"give the right password in RLOCK_PASSWORD or --password-file, and the user, if any, as redis://USER@HOST"})
	case fault.KeyDenied:
		marker := protocol.EscapeGlob(s.settings.Prefix.Value) + protocol.CompanionMark + "*"
		return []string{
			"if this user is confined to some keys, pass their start as --prefix",
			"rlock also keeps one key for all locks; if only that is refused, add this to the user's ACL: ~" + marker,
		}
	case fault.Denied:
		return []string{"rlock doctor lists the rights that this user lacks, and the ACL line that grants them"}
	case fault.ReadOnly:
		return []string{"point --redis at the primary, or let Sentinel find it: redis+sentinel://HOST1,HOST2/MASTER"}
	case fault.TLS:
		return []string{
			"rediss:// needs a server that speaks TLS; pass --tls-ca for a private CA, and --tls-cert and --tls-key if it asks for them",
			"if its certificate is for another name, pass --tls-server-name NAME; --tls-insecure accepts any, an impostor's too",
		}
	case fault.Full:
		return []string{"free some of the server's memory, or raise its maxmemory"}
	case fault.CannotSave:
		return []string{"the server cannot write to its disk, and refuses writes until it can; its log says why"}
	case fault.TooManyClients:
		return []string{"the server has reached its maxclients; close idle connections, or raise that limit"}
	case fault.Database:
		return []string{"check the database number at the end of the URL"}
	case fault.Loading, fault.Unready, fault.Redirected:
		return []string{"the server is up but not ready; to wait longer for it, raise --connect-timeout"}
	}
	return []string{"check that Redis is running at the address in " + s.settings.Redis.Origin + ", and use rediss:// if it needs TLS"}
}

// suggest returns a command, ready to paste, that reaches the same lock as this one did.
func (s *session) suggest(command, name string, flags ...string) string {
	flags = append(flags, s.settings.Flags()...)
	words := slices.Concat([]string{"rlock", command, name}, flags)
	if strings.HasPrefix(name, "-") {
		words = slices.Concat([]string{"rlock", command}, flags, []string{"--", name})
	}
	for i, word := range words {
		words[i] = ui.ShellWord(word)
	}
	return strings.Join(words, " ")
}
