package lock

import (
	"bytes"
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
	acquireScript = newScript(true, "clock server"+core+"history queue acquire")
	renewScript   = newScript(true, "clock server"+core+"reclaim renew")
	extendScript  = newScript(true, "clock server"+core+"history queue extend")
	releaseScript = newScript(false, "clock recognise server"+core+"history queue reclaim release")
	revokeScript  = newScript(false, "clock server"+core+"history queue revoke")
	evictScript   = newScript(false, "clock server"+core+"history queue evict")

	// The same with shortcuts in front, for a plain lock.
	acquirePlainScript = newScript(true, "clock recognise server acquire_free"+core+"history queue acquire")
	releasePlainScript = newScript(false, "release_sole clock recognise server"+core+"history queue reclaim release")
)

func newScript(grants bool, files string) *script {
	source := sync.OnceValue(func() string { return joinLua(strings.Fields("common " + files)) })
	sha := sync.OnceValue(func() string {
		sum := sha1.Sum([]byte(source()))
		return hex.EncodeToString(sum[:])
	})
	return &script{source: source, sha: sha, grants: grants}
}

// tightFiles keeps the result of tighten by file name, since scripts have most files in common.
var tightFiles sync.Map

func joinLua(files []string) string {
	parts := make([]string, len(files))
	for i, name := range files {
		tight, ok := tightFiles.Load(name)
		if !ok {
			text, err := luaFiles.ReadFile("lua/" + name + ".lua")
			if err != nil {
				panic(err)
			}
			tight, _ = tightFiles.LoadOrStore(name, tighten(text))
		}
		parts[i] = tight.(string)
	}
	return strings.Join(parts, " ")
}

// tighten rewrites Lua with no comments, and only the spaces that are in strings or between words.
// A new client sends a script whole, and one that outgrew TCP's first flight of packets would cost a round trip.
func tighten(text []byte) string {
	word := func(c byte) bool { return c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }
	tight := text[:0]
	for line := range bytes.Lines(text) {
		code, _, _ := bytes.Cut(line, []byte("--"))
		inString, spaced := false, true
		for _, c := range code {
			if inString = inString != (c == '\''); !inString && c <= ' ' {
				spaced = true
				continue
			}
			if spaced && word(c) && len(tight) > 0 && word(tight[len(tight)-1]) {
				tight = append(tight, ' ')
			}
			tight, spaced = append(tight, c), false
		}
	}
	return string(tight)
}
