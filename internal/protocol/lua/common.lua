-- Every script on a lock starts here; script.go says which files follow. docs/protocol.md describes what they store.
-- There is no shebang: Redis 6.2 cannot compile one, and a full server refuses scripts that have one.
--
-- Lua defines a script's functions anew on every run, which can take as long as the work. So the parts that few calls
-- need are modules: history(), turns() and format1() each define their functions when called, and return them.

local NAME, STATE, QUEUE, WAITERS, HISTORY, RUNS, RECEIPT = unpack(KEYS)

local time = redis.call('TIME')
local micros = time[1] * 1e6 + time[2]
local now = math.floor(micros / 1000)

-- How many ms the companion keys outlive their last use.
local LINGER = 1000

-- The first argument of every script says whether the server may evict keys that have an expiry: '1' or '0'.
-- A new client does not know yet, and sends ''. A server that will not tell a script counts as evicting.
local evicts = ARGV[1] == '1'
if ARGV[1] == '' then
  local memory = redis.pcall('INFO', 'memory')
  evicts = type(memory) ~= 'string' or not (memory:find('\nmaxmemory:0\r', 1, true) or memory:find(':noeviction', 1, true))
end
