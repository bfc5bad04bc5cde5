-- Who holds the lock, and the rule for who may join them.

-- soonest and latest bound the holders' deadlines, so that most calls need not read them all.
local lock = {
  fence = 0, holders = 0, limit = EXCLUSIVE, soonest = 0, latest = 0, waiters = 0, queued = 0, slots = '', value = '',
}

-- The key NAME is 'absent', 'ours' or 'foreign'. found is the start of its value.
local key, found

-- Calls that would have to read more holders than this make do without.
local FEW = 100

local function holder(token)
  local text = lock.holders > 0 and call('HGET', STATE, 'h:' .. token)
  return text and decode(token, text)
end

local function holders()
  local fields, entries = call('HGETALL', STATE), {}
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 2) == 'h:' then
      entries[#entries + 1] = decode(string.sub(fields[i], 3), fields[i + 1])
    end
  end
  return entries
end

-- Returns the oldest holder's entry, token and age, unless there is none or a crowd.
local function oldest_holder()
  local oldest
  for _, e in ipairs(lock.holders > 0 and lock.holders <= FEW and holders() or {}) do
    if not oldest or e.fence < oldest.fence then
      oldest = e
    end
  end
  if oldest then
    return encode(oldest), oldest.token, now - oldest.since
  end
end

local function mark_slot(slot, mark)
  if slot > 0 then
    local slots = lock.slots .. string.rep('.', slot - #lock.slots)
    lock.slots = string.sub(slots, 1, slot - 1) .. mark .. string.sub(slots, slot + 1)
  end
end

local function track(deadline)
  if lock.holders == 1 then
    lock.soonest, lock.latest = deadline, deadline
  else
    lock.soonest, lock.latest = math.min(lock.soonest, deadline), math.max(lock.latest, deadline)
  end
end

-- The milliseconds in one unit of a deadline lock's value; false for any other lock.
local function deadline_unit(e)
  return has(e, DEADLINE_MS) and 1 or has(e, DEADLINE_S) and 1000
end

local function store(e)
  call('HSET', STATE, 'h:' .. e.token, encode(e))
  track(e.deadline)
  local unit = deadline_unit(e)
  lock.value = e.limit ~= EXCLUSIVE and 'rlock:shared' or unit and format('%d', math.ceil(e.deadline / unit)) or e.token
end

-- A holder that renews itself trusts every deadline it was ever given, so only
-- the owner of a detached lock may bring one forward.
local function prolong(e, ttl, may_shorten)
  e.deadline = may_shorten and has(e, DETACHED) and now + ttl or math.max(e.deadline, now + ttl)
  e.status, e.renewed = 'held', now
  store(e)
end

local function add_holder(e)
  lock.holders, lock.limit, lock.fence = lock.holders + 1, e.limit, math.max(lock.fence, e.fence)
  mark_slot(e.slot, 'x')
  use_period(e)
end

local function remove_holder(e)
  call('HDEL', STATE, 'h:' .. e.token, 'r:' .. e.token)
  lock.holders = lock.holders - 1
end

local function sweep()
  local taken, last_slot = {}, 0
  lock.holders, lock.slots = 0, ''
  for _, e in ipairs(holders()) do
    lock.holders = lock.holders + 1
    if e.deadline < now then
      remove_holder(e)
      run_failed(e)
    else
      track(e.deadline)
      taken[e.slot], last_slot = 'x', math.max(last_slot, e.slot)
    end
  end
  for slot = 1, last_slot do
    taken[slot] = taken[slot] or '.'
  end
  lock.slots = table.concat(taken, '', 1, last_slot)
end

-- Removes a holder before its time. NAME should not stay for that holder's deadline.
local function dismiss(e)
  remove_holder(e)
  mark_slot(e.slot, '.')
  if e.deadline == lock.latest and lock.holders > 0 and lock.holders <= FEW then
    sweep()
  end
end

-- A holder with work to stop keeps its place until it releases or its lease ends.
local function revoke(e, note)
  if has(e, DETACHED) then
    dismiss(e)
  elseif e.status ~= 'revoked' then
    e.status = 'revoked'
    call('HSET', STATE, 'h:' .. e.token, encode(e), 'r:' .. e.token, note)
  end
end

local function revocation(e)
  return call('HGET', STATE, 'r:' .. e.token) or ''
end

-- Only a value with as many digits as a present-day timestamp counts as a deadline.
local function deadline_passed(e)
  local unit = deadline_unit(e)
  return unit and match(found, '^%d+$') and #found == (unit == 1 and 13 or 10) and (found + 1) * unit <= now
end

-- The grant rule: all that tells exclusive, shared and counting locks apart.
local function fits(e)
  if lock.holders == 0 then
    return key ~= 'foreign' or deadline_passed(e)
  end
  return key ~= 'foreign' and e.limit == lock.limit and (e.limit == SHARED or lock.holders < e.limit)
end
