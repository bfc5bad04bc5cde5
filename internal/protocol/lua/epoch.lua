-- Reads the epoch marker or, given arguments, brings it up to date first. epoch.go has its fields and what they are for.
--
-- run_id is the server's, or '-'. forgot is '1' if the caller has other evidence of a restart.
-- window is how long a new epoch grants nothing, and stay is '1' to keep this one closed that much longer, for a holder.
-- replicas are those to remember, and short is '1' if some of them are missing. Both are '' to leave that as it is.
-- known is the start of an epoch in which there is nothing to do, or 0.
local run_id, forgot, window, stay, replicas, short, known = unpack(ARGV)
local text = redis.call('GETRANGE', KEYS[1], '0', '-1')
if #ARGV == 0 or text:match('^3 (%d+)') == known then
  return text
end

-- How many ms a holder gets to hear of this epoch. One whose replies are lost would keep every lock closed for its whole lease.
local PATIENCE = 20000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local since, opens, known_id, short_since, known_replicas, rest = text:match('^3 (%d+) (%d+) (%S+) (%d+) (%S+)(.*)')
if not since or forgot == '1' or since + 0 > now or run_id ~= '-' and run_id ~= known_id then
  since, opens, known_id, short_since, known_replicas, rest = now, now + window, run_id, 0, '-', ''
elseif stay == '1' and now < opens + 0 and (known == '0' or now < since + PATIENCE) then
  opens = math.max(opens, now + window)
end
if replicas ~= '' then
  known_replicas, short_since = replicas, short ~= '1' and 0 or short_since + 0 > 0 and math.min(short_since, now) or now
end

text = string.format('3 %d %d %s %d %s', since, opens, known_id, short_since, known_replicas) .. rest
redis.call('DEL', KEYS[1]) -- a full server refuses a script only at its first write, and never a deletion
redis.call('SET', KEYS[1], text)
return text
