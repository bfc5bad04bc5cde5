-- Reports whether another client's key at NAME cannot be a lock, so that waiting for it is a mistake.
-- A locker's ACL lacks TYPE, so the type shows by which command works.
local function is_data()
  if found and #found <= 256 then
    return false
  end
  local rank = not found and redis.pcall('ZRANK', NAME, '__write__')
  local sorted_set = not found and type(rank) ~= 'table'
  local hash = not found and not sorted_set and type(redis.pcall('HGET', NAME, '')) ~= 'table'
  if not (found or sorted_set or hash) then
    return true
  end
  -- Locks come in all three types, and nearly all expire.
  if (tonumber(redis.pcall('PTTL', NAME)) or -1) >= 0 then
    return false
  elseif sorted_set then -- Symfony's has this member, or else its readers' tokens
    return not rank and not string.find(redis.call('ZRANGE', NAME, '0', '0')[1], '^' .. string.rep('[%w+/]', 43) .. '=$')
  elseif hash and (tonumber(redis.pcall('HLEN', NAME)) or 0) <= FEW then -- Redisson's has fields like UUID:THREAD
    local all = redis.call('HGETALL', NAME)
    return not string.find(all[1] == 'mode' and all[3] or all[1], '^%x+%-%x+%-%x+%-%x+%-%x+:%d+')
  end
  return true
end
