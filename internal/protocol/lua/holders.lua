-- Who holds the lock, and the rule for who may join them.

-- The key NAME is 'absent', 'ours' or 'foreign'. found is the start of its value, or nil if it is no string.
local key, found

-- Calls that would have to read more holders than this make do without.
local FEW = 100

-- Returns the oldest holder's entry and token, unless there is none or a crowd.
local function oldest_holder()
  local sole = lock.holders == 1 and redis.call('HGET', STATE, 'h:' .. lock.value)
  if sole then
    return sole, lock.value
  end
  local oldest
  for _, e in ipairs(lock.holders > 0 and lock.holders <= FEW and holders() or {}) do
    if not oldest or e.fence < oldest.fence then
      oldest = e
    end
  end
  if oldest then
    return encode(oldest), oldest.token
  end
end

local function mark_slot(slot, mark)
  if slot > 0 then
    local slots = lock.slots .. string.rep('.', slot - #lock.slots)
    lock.slots = slots:sub(1, slot - 1) .. mark .. slots:sub(slot + 1)
  end
end

local function track(deadline)
  if lock.holders == 1 then
    lock.soonest, lock.latest = deadline, deadline
  else
    lock.soonest, lock.latest = math.min(lock.soonest, deadline), math.max(lock.latest, deadline)
  end
end

-- Returns the entry as it is stored. The term unit marks a deadline lock, and is the milliseconds in one unit of its value.
local function store(e)
  local text = encode(e)
  redis.call('HSET', STATE, 'h:' .. e.token, text)
  track(e.deadline)
  lock.value = e.limit ~= EXCLUSIVE and 'rlock:shared' or e.unit and string.format('%d', math.ceil(e.deadline / e.unit)) or e.token
  return text
end

-- Returns the deadline of the step that is attached to a detached lock, if it is alive.
local function step_deadline(e)
  return e.step and e.step_until + 0 >= now and e.step_until + 0
end

-- Whoever renews a lock trusts every deadline that it was ever given. So only the
-- owner of a detached lock may bring one forward, and never past its step's.
local function prolong(e, ttl, may_shorten)
  e.deadline = math.max(now + ttl, may_shorten and e.detached and (step_deadline(e) or 0) or e.deadline)
  e.renewed = now
  if e.status ~= 'revoked' then
    e.status = 'held'
  end
  return store(e)
end

local function add_holder(e)
  lock.holders, lock.limit, lock.pool, lock.fence = lock.holders + 1, e.limit, e.pool, math.max(lock.fence, e.fence)
  mark_slot(e.slot, 'x')
  if e.has_turn then
    keep_turn(e)
  end
end

local function remove_holder(e)
  redis.call('HDEL', STATE, 'h:' .. e.token, 'r:' .. e.token)
  lock.holders = lock.holders - 1
end

-- Removes the holders whose time is up, and counts the others anew.
local function sweep()
  local taken, last_slot = {}, 0
  lock.holders, lock.slots = 0, ''
  for _, e in ipairs(holders()) do
    lock.holders = lock.holders + 1
    if e.deadline < now then
      remove_holder(e)
      end_turn(e, 'lost', 0, e.status ~= 'granted') -- one that never confirmed its hand-over cannot have started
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
local function remove_early(e)
  remove_holder(e)
  mark_slot(e.slot, '.')
  if e.deadline == lock.latest and lock.holders > 0 and lock.holders <= FEW then
    sweep()
  end
end

local function wake(channel, entry)
  if channel ~= '-' then
    redis.pcall('PUBLISH', channel, entry)
  end
end

-- A holder with work to stop keeps its place until it releases or its lease ends. Returns true if it is gone at once.
-- kind is 'end' if the owner of a detached lock is releasing it, and otherwise 'lost'.
local function revoke(e, kind, note)
  if e.detached and not step_deadline(e) then
    remove_early(e)
    end_turn(e, kind, 0, true)
    return true
  elseif e.status ~= 'revoked' then
    e.status, e.deadline = 'revoked', step_deadline(e) or e.deadline
    set_term(e, 'released', kind == 'end' and '1')
    redis.call('HSET', STATE, 'r:' .. e.token, note)
    wake(e.channel, store(e))
  end
end

local function revocation(e)
  return redis.call('HGET', STATE, 'r:' .. e.token) or ''
end

-- Only a value with as many digits as a present-day timestamp counts as a deadline.
local function deadline_passed(e)
  return e.unit and found and found:match('^%d+$') and #found == (e.unit == '1' and 13 or 10) and (found + 1) * e.unit <= now
end

-- The grant rule: all that tells exclusive, shared and counting locks apart.
local function fits(e)
  if lock.holders == 0 then
    return key ~= 'foreign' or deadline_passed(e)
  end
  return key ~= 'foreign' and e.limit == lock.limit and e.pool == lock.pool and (e.limit == SHARED or lock.holders < e.limit)
end
