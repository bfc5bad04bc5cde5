package protocol

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"io"
	"strings"
	"sync"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// An Effect says what a script does to a lock, and so what must be true before its reply can be believed.
type Effect int

// The effects.
const (
	Grants Effect = iota // lets work begin
	Keeps                // lets work go on
	Frees                // ends a hold
)

// A Script is one operation of the state machine, joined to the steps that it shares with the others.
type Script struct {
	Effect Effect
	// Source and Hash are worked out on first use, since a run needs only two of the scripts.
	Source, Hash func() string
}

// The files that every script on a lock shares. A shortcut comes between the two, since it needs only the first.
const (
	prelude = "common history "
	machine = " format1 entry turns holders state "
)

var (
	acquireScript = newScript(Grants, prelude+"acquire_free"+machine+"queue foreign acquire")
	releaseScript = newScript(Frees, prelude+"ending release_sole"+machine+"steps queue receipt release")
	attachScript  = newScript(Grants, prelude+machine+"steps queue attach")
	renewScript   = newScript(Keeps, prelude+machine+"steps renewal renew")
	reclaimScript = newScript(Keeps, prelude+machine+"steps queue renewal reclaim")
	extendScript  = newScript(Keeps, prelude+machine+"queue receipt extend")
	reportScript  = newScript(Frees, prelude+machine+"queue receipt report")
	revokeScript  = newScript(Frees, prelude+machine+"queue receipt revoke")
	deleteScript  = newScript(Frees, prelude+machine+"queue receipt delete_foreign")
	forgetScript  = newScript(Frees, prelude+machine+"queue receipt forget")
	pingScript    = newScript(Keeps, "common ping")
)

func newScript(effect Effect, files string) *Script { return scriptOf(effect, files, "") }

// scriptOf joins files, and ends them with a comment. The hash is taken as they are read,
// since the source is seldom needed, and joining it would be a thirtieth of a short run.
func scriptOf(effect Effect, files, comment string) *Script {
	write := func(w io.Writer) {
		buffer := make([]byte, 1024)
		for name := range strings.FieldsSeq(files) {
			file, err := luaFiles.Open("lua/" + name + ".lua")
			if err != nil {
				panic(err)
			}
			_, _ = io.CopyBuffer(w, file, buffer) // memory to memory
		}
		_, _ = io.WriteString(w, comment)
	}
	source := func() string {
		var text strings.Builder
		write(&text)
		return text.String()
	}
	hash := func() string {
		sum := sha1.New()
		write(sum)
		return hex.EncodeToString(sum.Sum(nil))
	}
	return &Script{effect, sync.OnceValue(source), sync.OnceValue(hash)}
}
