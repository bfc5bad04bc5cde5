-- Reading the lock as a script begins, and writing it back as it ends.
--
-- A lock in format 1 stays so until a caller of ours is stored in it. Its holders and waiters
-- could not read format 3, and a job whose renewals are refused is stopped.

local stored, stored_value, stored_latest, stored_expiry

local function look_at_key()
  if lock.value == '' and redis.call('EXISTS', NAME) == 0 then
    return 'absent'
  end
  -- One byte more than a token can have: a long string is never read whole.
  found = redis.pcall('GETRANGE', NAME, '0', '256')
  if type(found) ~= 'string' then
    if not found.err:find('WRONGTYPE', 1, true) then
      error(found.err)
    end
    found = nil
    return 'foreign'
  elseif found == '' then
    return redis.call('EXISTS', NAME) == 0 and 'absent' or 'foreign'
  end
  return found == lock.value and 'ours' or 'foreign'
end

local function read_summary(text)
  local version = text:match('^%d*')
  if version == '2' then
    allow_writes()
    version, text = '1', format1().unfold(text)
  elseif version ~= '1' and version ~= '3' then
    error('RLOCKFORMAT ' .. version)
  end
  local fence, count, limit, soonest, latest, waiters, queued, slots, rest =
    text:match('^%d (%d+) (%d+) (%S+) (%d+) (%d+) (%d+) (%d+) (%S*) (.*)')
  lock.fence, lock.holders, lock.limit, lock.soonest, lock.latest = fence + 0, count + 0, limit + 0, soonest + 0, latest + 0
  lock.slots = slots
  if queued + 0 >= now then
    lock.waiters, lock.queued = waiters + 0, queued + 0
  end
  if version == '1' then
    local due, period = format1().period_marker()
    lock.format, lock.value, lock.turns, stored_expiry = 1, rest, due + math.ceil(period * 1.1), 'unknown'
    return
  end
  local expires, ticket, turns, notices, pool, value = rest:match('^(%d+) (%d+) (%d+) (%d+) (%S+) (.*)')
  lock.ticket, lock.turns, lock.notices, lock.pool, lock.value = ticket + 0, turns + 0, notices + 0, pool, value
  stored_expiry = expires
end

-- Brings the lock up to date and returns the entry with which token holds it, if any.
local function load(token)
  stored = redis.call('HGET', STATE, 'lock')
  if stored then
    read_summary(stored)
  end
  -- A NAME that outlives its holders was prolonged by another client, and is theirs now.
  if lock.latest < now then
    lock.value = ''
  end
  stored_value, stored_latest = lock.value, lock.latest
  key = look_at_key()
  if lock.holders > 0 and (key ~= 'ours' or lock.soonest < now) then
    sweep()
  end
  -- Deleting or overwriting NAME revokes its holders. Where the server itself may have dropped it, save just puts it back.
  if lock.holders > 0 and (key == 'foreign' or key == 'absent' and not evicts) then
    for _, e in ipairs(holders()) do
      revoke(e, 'lost', '')
    end
  end
  return holder(token)
end

-- Makes the lock format 3 if it is not, and if no process could mind. Reports whether it is now.
local function upgrade()
  if lock.format == 1 and lock.waiters == 0 then
    for _, e in ipairs(holders()) do
      if not e.detached then
        return false
      end
    end
    lock.format = 3
  end
  return lock.format == 3
end

-- This is PERSIST, in commands that a locker's ACL has.
local function remove_expiry()
  local all = redis.call('HGETALL', STATE)
  redis.call('DEL', STATE)
  for i = 1, #all, 2 do
    redis.call('HSET', STATE, all[i], all[i + 1])
  end
end

local function save()
  if lock.holders == 0 then
    lock.limit, lock.soonest, lock.latest, lock.slots, lock.pool, lock.value = EXCLUSIVE, 0, 0, '', '-', ''
    if key == 'ours' then
      redis.call('DEL', NAME)
    end
  elseif key == 'absent' or key == 'ours' and (lock.value ~= stored_value or lock.latest ~= stored_latest) then
    redis.call('SET', NAME, lock.value, 'PXAT', string.format('%d', lock.latest))
  end

  local needed = math.max(lock.latest, lock.queued, lock.turns, lock.notices)
  -- Once the clock has passed the last fence, the clock alone keeps fences growing.
  if needed < now and lock.fence < micros then
    return stored and redis.call('DEL', STATE)
  end
  -- A volatile-* policy drops only keys that have an expiry. The deadlines inside the state decide anyway.
  local persists = lock.format == 3 and (lock.holders > 0 or lock.turns >= now) and evicts
  local expires = persists and '0' or string.format('%d', math.max(needed, math.ceil(lock.fence / 1000)) + LINGER)
  local summary = string.format('%d %d %d %d %d %d %d %d %s ', lock.format, lock.fence, lock.holders, lock.limit,
    lock.soonest, lock.latest, lock.waiters, lock.queued, lock.slots)
  if lock.format == 3 then
    summary = summary .. string.format('%s %d %d %d ', expires, lock.ticket, lock.turns, lock.notices) .. lock.pool .. ' '
  end
  summary = summary .. lock.value
  if summary == stored then
    return
  end
  redis.call('HSET', STATE, 'lock', summary)
  if expires == stored_expiry then
    return
  elseif not persists then
    redis.call('PEXPIREAT', STATE, expires)
  elseif stored then
    remove_expiry()
  end
end
