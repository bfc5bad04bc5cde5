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

// The files that every script on a lock shares. A shortcut comes between the two, since it needs only the first.
const (
	prelude = "common history "
	machine = " format1 entry turns holders state "
)

var (
	acquireScript = newScript(Grants, prelude+"acquire_free"+machine+"queue foreign acquire")
	releaseScript = newScript(Frees, prelude+"release_sole"+machine+"steps queue receipt release")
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
