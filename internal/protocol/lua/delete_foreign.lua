-- Deletes another client's lock, if it is still exactly what the caller saw.
--
-- The remaining arguments are the value of a string, the fields and values of a hash, or the members of a sorted set.
local _, kind, note, recorded, receipt_ms = unpack(ARGV)
local seen = {unpack(ARGV, 6)}

local function unchanged()
  if key ~= 'foreign' or redis.call('TYPE', NAME).ok ~= kind then
    return false
  elseif kind == 'string' then
    return found == seen[1]
  elseif kind == 'zset' then
    for _, name in ipairs(seen) do
      if not redis.call('ZRANK', NAME, name) then
        return false
      end
    end
    return #redis.call('ZRANGE', NAME, 0, #seen) == #seen
  end
  for i = 1, #seen, 2 do
    if redis.call('HGET', NAME, seen[i]) ~= seen[i + 1] then
      return false
    end
  end
  return redis.call('HLEN', NAME) * 2 == #seen
end

load('')
local status = read_receipt() or not unchanged() and 'missing'
if not status then
  redis.call('DEL', NAME)
  status, key = 'released', 'absent'
  if recorded == '1' then
    history().record('forced', 0, '', note)
  end
end
write_receipt(status, receipt_ms)
return hand_over(status)
