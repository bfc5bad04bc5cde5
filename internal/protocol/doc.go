// Package protocol is what rlock says to Redis and what it keeps there: the Lua, the key names,
// the stored formats, and a typed request for each script. It does no I/O.
//
// docs/protocol.md describes the same for people. Times are milliseconds on Redis's clock.
package protocol
