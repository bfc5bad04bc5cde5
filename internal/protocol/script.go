package protocol

import (
	"embed"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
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

// The files that every script on a lock shares.
const (
	steps   = " format1 entry turns holders state "
	machine = "common history" + steps
)

var (
	acquireScripts = withShortcut(Grants, "acquire_free", "queue foreign acquire")
	releaseScripts = withShortcut(Frees, "release_sole", "queue receipt release")

	attachScript  = newScript(Grants, machine+"queue attach")
	renewScript   = newScript(Keeps, machine+"renewal renew")
	reclaimScript = newScript(Keeps, machine+"queue renewal reclaim")
	extendScript  = newScript(Keeps, machine+"queue receipt extend")
	reportScript  = newScript(Frees, machine+"queue receipt report")
	revokeScript  = newScript(Frees, machine+"queue receipt revoke")
	deleteScript  = newScript(Frees, machine+"queue receipt delete_foreign")
	forgetScript  = newScript(Frees, machine+"queue receipt forget")
	pingScript    = newScript(Keeps, "common ping")
)

// withShortcut returns a script for callers that keep a history, and one for those that do not.
// They differ only in order. Lua defines a script's functions anew on every run, so the shortcut comes as early as it can.
func withShortcut(effect Effect, shortcut, rest string) map[bool]*Script {
	return map[bool]*Script{
		true:  newScript(effect, "common history "+shortcut+steps+rest),
		false: newScript(effect, "common "+shortcut+" history"+steps+rest),
	}
}

func newScript(effect Effect, files string) *Script {
	return scriptOf(effect, func() string { return joinLua(strings.Fields(files)...) })
}

func scriptOf(effect Effect, source func() string) *Script {
	s := &Script{Effect: effect, Source: sync.OnceValue(source)}
	s.Hash = sync.OnceValue(func() string { return redis.NewScript(s.Source()).Hash() })
	return s
}

func joinLua(files ...string) string {
	parts := make([]string, len(files))
	for i, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		parts[i] = string(text)
	}
	return strings.Join(parts, "\n")
}
