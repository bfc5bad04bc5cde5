-- Every script on a lock starts here; script.go says which files follow. docs/protocol.md describes what they store.
-- There is no shebang: Redis 6.2 cannot compile one, and a full server refuses scripts that have one.

local NAME, STATE, QUEUE, WAITERS, HISTORY, RUNS, RECEIPT = unpack(KEYS)
local call, format, match, find = redis.call, string.format, string.match, string.find

local time = redis.call('TIME')
local micros = time[1] * 1e6 + time[2]
local now = math.floor(micros / 1000)

-- How many ms the companion keys outlive their last use.
local LINGER = 1000

-- history.lua sets this. For a caller that keeps no history it comes after the shortcut, which then sees nil.
local record_run

-- The first argument of every script says whether the server may evict keys that have an expiry: '1' or '0'.
-- A new client does not know yet, and sends ''. A server that will not tell a script counts as evicting.
local eviction = ARGV[1]

local function evicts()
  if eviction == '' then
    local memory = redis.pcall('INFO', 'memory')
    local safe = type(memory) == 'string' and (find(memory, '\nmaxmemory:0\r', 1, true) or find(memory, ':noeviction', 1, true))
    eviction = safe and '0' or '1'
  end
  return eviction == '1'
end
