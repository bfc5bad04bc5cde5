-- Reading the lock as a script begins, and writing it back as it ends.

local stored, stored_value, stored_latest

local function look_at_key()
  if lock.value == '' and call('EXISTS', NAME) == 0 then
    return 'absent'
  end
  -- One byte more than a token can have: a long string is never read whole.
  found = redis.pcall('GETRANGE', NAME, '0', '256')
  if type(found) ~= 'string' then
    if not find(found.err, 'WRONGTYPE', 1, true) then
      error(found.err)
    end
    found = ''
  end
  if found == '' then
    return call('EXISTS', NAME) == 0 and 'absent' or 'foreign'
  end
  return found == lock.value and 'ours' or 'foreign'
end

local function read_summary(text)
  local fence, count, limit, soonest, latest, waiters, queued, slots, value =
    match(text, '^1 (%d+) (%d+) (%S+) (%d+) (%d+) (%d+) (%d+) (%S*) (.*)')
  lock.fence, lock.holders, lock.limit, lock.soonest, lock.latest = fence + 0, count + 0, limit + 0, soonest + 0, latest + 0
  lock.slots, lock.value = slots, value
  if queued + 0 >= now then
    lock.waiters, lock.queued = waiters + 0, queued + 0
  end
end

-- Turns the brief form of acquire_free.lua into the full one.
local function unfold(text)
  local fence, terms, token = match(text, '^2 (%d+) (.-)\n(.*)')
  local e, since = new_entry(token, terms), math.floor(fence / 1000)
  e.status, e.deadline, e.renewed, e.since, e.fence = 'held', since + e.ttl, since, since, fence + 0
  call('HDEL', STATE, '') -- as the first write, it gets us past a full server
  add_holder(e)
  store(e)
end

-- Brings the lock up to date and returns the entry with which token holds it, if any.
local function load(token)
  local summary, marker, text = unpack(call('HMGET', STATE, 'lock', 'once', 'h:' .. token))
  local version = summary and match(summary, '^%d*')
  if version == '1' then
    read_summary(summary)
  elseif version == '2' then
    unfold(summary)
    text = call('HGET', STATE, 'h:' .. token)
  elseif summary then
    error('RLOCKFORMAT ' .. version)
  end
  -- A NAME that outlives its holders was prolonged by another client, and is theirs now.
  if lock.latest < now then
    lock.value = ''
  end
  stored, stored_value, stored_latest = summary, lock.value, lock.latest
  if marker then
    local due, period, previous, fence = match(marker, '^(%d+) (%d+) (%d+) (%d+)')
    once = {due = due + 0, period = period + 0, previous = previous + 0, fence = fence + 0}
  end
  key = look_at_key()
  if lock.holders == 0 then
    return nil
  end
  if key == 'ours' and lock.soonest >= now then
    return text and decode(token, text)
  end
  sweep()
  if key ~= 'ours' and lock.holders > 0 then -- someone deleted or overwrote NAME
    for _, e in ipairs(holders()) do
      revoke(e, '')
    end
  end
  return holder(token)
end

local function save()
  if lock.holders == 0 then
    lock.limit, lock.soonest, lock.latest, lock.slots, lock.value = EXCLUSIVE, 0, 0, '', ''
    if key == 'ours' then
      call('DEL', NAME)
    end
  elseif key == 'absent' or key == 'ours' and (lock.value ~= stored_value or lock.latest ~= stored_latest) then
    call('SET', NAME, lock.value, 'PXAT', format('%d', lock.latest))
  end

  local needed = math.max(lock.latest, lock.queued, once.due + math.ceil(once.period * 1.1))
  -- Once the clock has passed the last fence, the clock alone keeps fences growing.
  if needed < now and lock.fence < micros then
    return stored and call('DEL', STATE)
  end
  local summary = format('1 %d %d %d %d %d %d %d %s ', lock.fence, lock.holders, lock.limit,
    lock.soonest, lock.latest, lock.waiters, lock.queued, lock.slots) .. lock.value
  if summary ~= stored then
    call('HSET', STATE, 'lock', summary)
    call('PEXPIREAT', STATE, format('%d', math.max(needed, math.ceil(lock.fence / 1000)) + LINGER))
  end
end

-- Fences and queue tickets come from one rising series.
local function next_number()
  lock.fence = math.max(lock.fence + 1, micros)
  return lock.fence
end
