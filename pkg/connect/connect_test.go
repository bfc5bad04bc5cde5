package connect_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/connect"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func passwordFile(t *testing.T, password string) connect.Options {
	path := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(path, []byte(password+"\n"), 0o600))
	return connect.Options{PasswordFile: path}
}

func TestEveryKindOfServer(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (*connect.Client, error){
		"tls": func(t *testing.T) (*connect.Client, error) {
			s := redistest.StartTLS(t)
			return connect.Open(s.URL(), connect.Options{TLSCA: s.TLS.CA, TLSCert: s.TLS.Cert, TLSKey: s.TLS.Key})
		},
		"sentinel with its replica down": func(t *testing.T) (*connect.Client, error) { // which only a Witness gets past
			g := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1, Password: "primary", SentinelPassword: "sentinel"})
			g.WaitSettled()
			for _, node := range g.Nodes {
				if node != g.Primary() {
					node.Pause()
				}
			}
			options := passwordFile(t, "primary")
			options.Lock.Timeout = time.Minute
			return connect.Open(strings.Replace(g.URL(), ":primary@", "", 1), options)
		},
		"cluster": func(t *testing.T) (*connect.Client, error) {
			return connect.Open(redistest.StartCluster(t, 0, "--requirepass", "p").Nodes[0].Addr, passwordFile(t, "p"))
		},
		"quorum": func(t *testing.T) (*connect.Client, error) {
			return connect.OpenQuorum([]string{redistest.Start(t).URL(), redistest.Start(t).URL(), redistest.Start(t).URL()}, connect.Options{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			locks, err := open(t)
			must(t, err)
			defer locks.Close()
			for _, name := range []string{"a", "b", "c"} { // one for each shard
				_, err := locks.Acquire(t.Context(), name, lock.Options{Detached: true, TTL: time.Hour})
				must(t, err)
				if _, err := locks.TryAcquire(t.Context(), name, lock.Options{}); !errors.Is(err, lock.ErrBusy) {
					t.Errorf("a second caller got %v", err)
				}
			}
		})
	}
}

func TestCloseClosesTheConnections(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	locks, err := connect.Open(server.URL()+"/5", connect.Options{})
	must(t, err)
	connected := func() bool { return strings.Contains(server.Do("CLIENT", "LIST").String(), " db=5 ") }
	if _, err := locks.Inspect(t.Context(), "a"); err != nil || !connected() {
		t.Fatalf("not connected: %v", err)
	}
	must(t, locks.Close())
	redistest.Eventually(t, "the connections to end", func() bool { return !connected() })
	must(t, locks.Close()) // also keeps the garbage collector from closing them
}

func TestBadSettingsAreInvalid(t *testing.T) {
	t.Parallel()
	_, badURL := connect.Open("redis://:SECRET@h:0", connect.Options{})
	_, noFile := connect.Open("h", connect.Options{PasswordFile: "SECRET"})
	_, tooFew := connect.OpenQuorum([]string{"a", "b"}, connect.Options{})
	for _, err := range []error{badURL, noFile, tooFew} {
		if !errors.Is(err, lock.ErrInvalid) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v", err)
		}
	}
}

func TestImportsNothingOfTheCommandLine(t *testing.T) {
	t.Parallel()
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	must(t, err)
	if found := regexp.MustCompile(`.*spf13.*`).Find(imports); found != nil {
		t.Errorf("it imports %s", found)
	}
}
