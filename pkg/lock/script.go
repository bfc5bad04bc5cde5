package lock

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
	"sync"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// script is one operation of the state machine, joined to the steps that it shares with the others.
type script struct {
	source, sha func() string
	grants      bool // its result must reach the replicas
}

// core is the part of the state machine that every operation needs.
const core = " entry survey period holders state "

var (
	acquireScript = newScript(true, "server acquire_free"+core+"history queue acquire")
	renewScript   = newScript(true, "server"+core+"reclaim renew")
	extendScript  = newScript(true, "server"+core+"history queue extend")
	releaseScript = newScript(false, "release_sole server"+core+"history queue reclaim release")
	revokeScript  = newScript(false, "server"+core+"history queue revoke")
	evictScript   = newScript(false, "server"+core+"history queue evict")
)

func newScript(grants bool, files string) *script {
	source := sync.OnceValue(func() string { return joinLua(strings.Fields("common " + files)) })
	sha := sync.OnceValue(func() string {
		sum := sha1.Sum([]byte(source()))
		return hex.EncodeToString(sum[:])
	})
	return &script{source: source, sha: sha, grants: grants}
}

// joinLua leaves out comments and indentation, so that a script fits in a
// new connection's first flight of packets.
func joinLua(files []string) string {
	var joined strings.Builder
	for _, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(text)) {
			code, _, _ := strings.Cut(line, "-- ")
			if code = strings.TrimSpace(code); code != "" && code != "--" {
				joined.WriteString(code)
				joined.WriteByte('\n')
			}
		}
	}
	return joined.String()
}
