-- How to read what formats 1 and 2 stored. state.lua says when such a lock becomes format 3.

local function upgrade_terms(terms)
  local limit, ttl, flags, id = match(terms, '^(%S+) (%d+) %d+ (%S+) (%S+)')
  local named = {d = 'detached=1 ', r = 'retry=1 ', h = 'history=1 ', m = 'unit=1 ', s = 'unit=1000 ', ['-'] = ''}
  return 'id=' .. id .. ' ttl=' .. ttl .. ' limit=' .. limit .. ' ' .. string.gsub(flags, '.', named)
end

-- Format 2 is one line for a lock with one holder. This returns the summary of format 1 that it stands for, and stores the entry.
local function unfold(brief)
  local fence, terms, token = match(brief, '^2 (%d+) (.-)\n(.*)')
  local since = math.floor(fence / 1000)
  local deadline = since + match(terms, '^%S+ (%d+)')
  call('HSET', STATE, 'h:' .. token, format('held %d %d %d %s 0 - ', deadline, since, since, fence) .. terms)
  return format('1 %s 1 0 %d %d 0 0  ', fence, deadline, deadline) .. token
end

-- A period marker says when the latest run was due, its period, when the one before was due, and the run's fence.
local function period_marker()
  local due, period, previous, fence = match(call('HGET', STATE, 'once') or '0 0 0 0', '^(%d+) (%d+) (%d+) (%d+)')
  return due + 0, period + 0, previous + 0, fence + 0
end
