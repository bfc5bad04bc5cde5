-- Every script starts here; script.go says which files follow. docs/protocol.md describes what they store.
-- There is no shebang: Redis 6.2 cannot compile one, and a full server refuses scripts that have one.

local NAME, STATE, QUEUE, WAITERS, HISTORY, RECEIPT = unpack(KEYS)
local call, format, match, find = redis.call, string.format, string.match, string.find

-- status, deadline, renewed, since, fence, slot, channel; the terms follow.
local ENTRY = '%s %d %d %d %d %d %s '
-- The format's version, fence, holders, limit, soonest, latest, waiters, queued, slots; NAME's value follows.
local SUMMARY = '1 %d %d %d %d %d %d %d %s '
-- How many ms the companion keys outlive their last use.
local LINGER = 1000

local time = call('TIME')
local micros = time[1] * 1e6 + time[2]
local now = math.floor(micros / 1000)
