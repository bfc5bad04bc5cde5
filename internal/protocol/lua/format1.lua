-- How to read what formats 1 and 2 stored. state.lua says when such a lock becomes format 3.
local function format1()
  local module = {}

  function module.upgrade_terms(terms)
    local limit, ttl, flags, id = terms:match('^(%S+) (%d+) %d+ (%S+) (%S+)')
    local named = {d = 'detached=1 ', r = 'retry=1 ', h = 'history=1 ', m = 'unit=1 ', s = 'unit=1000 ', ['-'] = ''}
    return 'id=' .. id .. ' ttl=' .. ttl .. ' limit=' .. limit .. ' ' .. flags:gsub('.', named)
  end

  -- Format 2 is one line for a lock with one holder. This returns the summary of format 1 that it stands for, and stores the entry.
  function module.unfold(brief)
    local fence, terms, token = brief:match('^2 (%d+) (.-)\n(.*)')
    local since = math.floor(fence / 1000)
    local deadline = since + terms:match('^%S+ (%d+)')
    redis.call('HSET', STATE, 'h:' .. token, string.format('held %d %d %d %s 0 - ', deadline, since, since, fence) .. terms)
    return string.format('1 %s 1 0 %d %d 0 0  ', fence, deadline, deadline) .. token
  end

  -- A period marker says when the latest run was due, its period, when the one before was due, and the run's fence.
  function module.period_marker()
    local due, period, previous, fence = string.match(redis.call('HGET', STATE, 'once') or '0 0 0 0', '^(%d+) (%d+) (%d+) (%d+)')
    return due + 0, period + 0, previous + 0, fence + 0
  end

  return module
end
