package connect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestEachConnectionReadsThePasswordFile(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	file := filepath.Join(t.TempDir(), "password")
	rotate := func(password string) {
		server.Do("ACL", "SETUSER", "u", "on", "resetpass", ">"+password, "+@all")
		must(t, os.WriteFile(file, []byte(password+"\n"), 0o600))
	}
	rotate("first")
	seed := open(t, "redis://u@"+server.Addr, Settings{PasswordFile: file})
	rotate("second")
	must(t, pingNode(t, seed, server.Addr))

	must(t, os.Truncate(file, 0))
	must(t, pingNode(t, seed, server.Addr))
	must(t, os.Remove(file))
	must(t, pingNode(t, seed, server.Addr))

	rotate("third")
	wantError(t, pingNode(t, open(t, "redis://u:SECRET@"+server.Addr, Settings{PasswordFile: file}), server.Addr), "WRONGPASS")
}

func TestLoginHints(t *testing.T) {
	t.Parallel()
	for login, want := range map[string]string{
		"SECRET": "no password", `:"SECRET"`: "in quotes", ":SECRET%20": "a space", ":${SECRET}": "placeholder", ":SECRET%41": "%25", ":SECRET": "",
	} {
		got := strings.Join(open(t, "redis://"+login+"@localhost", Settings{}).LoginHints, "\n")
		if !strings.Contains(got, want) || want == "" && got != "" || strings.Contains(got, "SECRET") {
			t.Errorf("%s: got %q, want %q", login, got, want)
		}
	}
}
