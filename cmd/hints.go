package cmd

import (
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// explain names the server in an error that is about it, and adds what to do.
func (s *session) explain(err error) error {
	if _, explained := errors.AsType[*ui.Problem](err); explained || !errors.Is(err, lock.ErrUnavailable) {
		return err
	}
	p := ui.Problemf(err, "cannot use %s: %s", s.serverNames(), withoutEcho(err))
	p.Hints = s.remedies(err)
	return p
}

// withoutEcho cuts off where a server repeats a command that it does not know, as it may be AUTH.
func withoutEcho(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}

func (s *session) remedies(err error) []string {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
	}
	switch {
	case errors.Is(err, lock.ErrEviction):
		return []string{
			"make the server safe with: CONFIG SET maxmemory-policy noeviction",
			"or pass --allow-eviction, and accept that two jobs may overlap when its memory is full",
		}
	case errors.Is(err, lock.ErrUnconfirmed):
		return []string{"bring the replicas back, or pass --replicas 0 and accept that a failover may lose the lock"}
	case s.settings.Local.Value:
		return []string{"set " + config.VariableLocalDir + " to keep it in another directory that only you can enter"}
	case redis.IsAuthError(err) || says("WRONGPASS", "NOAUTH", "ERR AUTH"):
		return slices.Concat(s.servers[0].LoginHints, []string{"give the right password in RLOCK_PASSWORD or --password-file, and the user, if any, as redis://USER@HOST"})
	case says("NOPERM", "ACL", "can't run this command", "can't access"):
		return []string{"rlock doctor lists the rights that this user lacks; if it is confined to some keys, pass --prefix"}
	case says("read-only replica"):
		return []string{"point --redis at the primary, or let Sentinel find it: redis+sentinel://HOST1,HOST2/MASTER"}
	case says("x509:", "tls:"):
		return []string{
			"rediss:// needs a server that speaks TLS; pass --tls-ca for a private CA, and --tls-cert and --tls-key if it asks for them",
			"if its certificate is for another name, pass --tls-server-name NAME; --tls-insecure accepts any, an impostor's too",
		}
	case says("OOM "):
		return []string{"free some of the server's memory, or raise its maxmemory"}
	case says("DB index", "SELECT"):
		return []string{"check the database number at the end of the URL"}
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
