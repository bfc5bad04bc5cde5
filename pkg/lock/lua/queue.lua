-- One first-come queue for every kind of lock. A waiter's fence field holds its ticket.

local function waiter(token)
  local text = lock.waiters > 0 and call('HGET', WAITERS, token)
  return text and decode(token, text)
end

local function clear_queue()
  call('DEL', QUEUE, WAITERS)
  lock.waiters, lock.queued = 0, 0
end

local function dequeue(e)
  if lock.waiters == 1 then
    return clear_queue()
  end
  call('ZREM', QUEUE, e.token)
  lock.waiters = lock.waiters - call('HDEL', WAITERS, e.token)
end

local function listening(e)
  if e.channel == '-' then
    return true -- it polls, so only its deadline tells
  end
  return redis.pcall('PUBSUB', 'NUMSUB', e.channel)[2] ~= 0
end

-- Makes e a holder. The caller gives it a deadline and stores it.
local function admit(e)
  if key == 'foreign' then
    key = 'absent' -- a deadline lock that has run out
  end
  e.fence, e.since, e.channel = next_number(), now, '-'
  if e.limit > 0 then
    e.slot = find(lock.slots, '.', 1, true) or #lock.slots + 1
  end
  add_holder(e)
  if has(e, RECORDED) then
    record('start', 0, e)
  end
end

-- Grants the lock to as many waiters as fit, in order, and wakes only those.
-- A grant keeps the waiter's deadline, so a late wake-up promises nothing new.
-- Returns the entry of the caller, whose token this is, if its turn has come.
local function promote(caller)
  local own
  while lock.waiters > 0 and (lock.holders == 0 or lock.limit ~= EXCLUSIVE) and not starting() do
    local token = call('ZRANGE', QUEUE, '0', '0')[1]
    local e = token and waiter(token)
    if not e then -- someone deleted a queue key; the waiters will come back with their tickets
      clear_queue()
    elseif token ~= caller and (e.deadline < now or not listening(e)) then
      dequeue(e)
    elseif fits(e) or too_early(e) then
      local channel = e.channel
      dequeue(e)
      if not too_early(e) then
        admit(e)
        e.status = 'granted'
        store(e)
        own = token == caller and e or own
      end
      if channel ~= '-' and token ~= caller then
        redis.pcall('PUBLISH', channel, encode(e))
      end
    else
      break
    end
  end
  return own
end

-- Ends a script that may have made room.
local function hand_over(status, e, ...)
  promote()
  save()
  return reply(status, e, ...)
end
