-- Every script starts here; script.go says which files follow. docs/protocol.md describes what they store.
-- There is no shebang: Redis 6.2 cannot compile one, and a full server refuses scripts that have one.

local NAME, STATE, QUEUE, WAITERS, HISTORY, RECEIPT = unpack(KEYS)
local call, format, match, find = redis.call, string.format, string.match, string.find

-- How many ms the companion keys outlive their last use.
local LINGER = 1000
