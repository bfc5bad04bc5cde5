package lock

import (
	"bytes"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
	"sync"
	"unicode"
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

// joinLua leaves out comments and most spaces. A new client sends a script whole,
// and one that outgrew TCP's first flight of packets would cost a round trip.
func joinLua(files []string) string {
	joined := make([]byte, 0, firstFlight)
	for _, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		for line := range bytes.Lines(text) {
			code, _, _ := bytes.Cut(line, []byte("--"))
			joined = appendTight(joined, code)
		}
	}
	return string(joined)
}

// firstFlight is ten segments of 1448 bytes.
const firstFlight = 14480

// appendTight appends a line of Lua with only the spaces that are in strings or between words.
func appendTight(to, line []byte) []byte {
	word := func(c byte) bool { return c == '_' || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) }
	inString, spaced := false, true
	for _, c := range line {
		if inString = inString != (c == '\''); !inString && unicode.IsSpace(rune(c)) {
			spaced = true
			continue
		}
		if spaced && word(c) && len(to) > 0 && word(to[len(to)-1]) {
			to = append(to, ' ')
		}
		to, spaced = append(to, c), false
	}
	return to
}
