package doctor

import (
	"os"
	"strings"
	"testing"
)

// The command line's tests try these users on real servers.
func TestDocsPublishTheSameUsers(t *testing.T) {
	docs, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	scope := Scope{Prefix: "lock:"}
	for _, line := range []string{scope.LockerACL(), scope.InspectorACL()} {
		if !strings.Contains(string(docs), "\n"+line+"\n") {
			t.Errorf("docs/redis.md lacks the line\n%s", line)
		}
	}
}
