-- One queue for every kind of lock: higher priority first, and then by ticket.
-- Redis sorts members of equal score by their text, so the score is the priority and each member starts with its ticket.

local TICKET_DIGITS = 17

-- How many ms a notice is kept for a waiter that was sent away. One that is cut off comes back within a minute, or never.
local NOTICE_LIFE = 120000

local function member(e)
  return string.format('%017d', e.ticket) .. e.token
end

local function waiter(token)
  local text = lock.format == 3 and lock.waiters > 0 and redis.call('HGET', WAITERS, token)
  return text and decode(token, text)
end

-- Returns the waiter at a place in the queue, counted from 0.
local function waiter_at(place)
  local name = redis.call('ZRANGE', QUEUE, place, place)[1]
  return name and waiter(name:sub(TICKET_DIGITS + 1))
end

local function clear_queue()
  redis.call('DEL', QUEUE, WAITERS)
  lock.waiters, lock.queued = 0, 0
end

local function dequeue(e)
  if lock.waiters == 1 then
    return clear_queue()
  end
  redis.call('ZREM', QUEUE, member(e))
  lock.waiters = lock.waiters - redis.call('HDEL', WAITERS, e.token)
end

local function listening(e)
  if e.channel == '-' then
    return true -- it polls, so only its deadline tells
  end
  return redis.pcall('PUBSUB', 'NUMSUB', e.channel)[2] ~= 0
end

-- Takes a waiter out of the queue, and leaves it a notice so that it does not come back. note says who did it.
local function dismiss(e, note)
  for id, notice in pairs(fields('x:')) do
    if notice:match('^%d+') + 0 < now then
      redis.call('HDEL', STATE, 'x:' .. id)
    end
  end
  lock.notices = now + NOTICE_LIFE
  redis.call('HSET', STATE, 'x:' .. e.id, string.format('%d ', lock.notices) .. note)
  dequeue(e)
  wake(e.channel, encode(e))
end

-- Makes e a holder until its deadline, and returns its entry as stored.
local function admit(e, status)
  if key == 'foreign' then
    key = 'absent' -- a deadline lock that has run out
  end
  lock.fence = math.max(lock.fence + 1, micros)
  e.status, e.fence, e.since, e.channel = status, lock.fence, now, '-'
  if e.limit > 0 then
    e.slot = lock.slots:find('.', 1, true) or #lock.slots + 1
  end
  add_holder(e)
  local text = store(e)
  if e.history then
    history().record_run('start', 0, text, nil, lock.holders == 1)
  end
  return text
end

-- Grants the lock to as many waiters as fit, in order, and wakes only those.
-- A grant keeps the waiter's deadline, so a late wake-up promises nothing new.
-- Returns the entry of the caller, whose token this is, if it is among them.
local function promote(caller)
  local own
  while lock.format == 3 and lock.waiters > 0 and (lock.holders == 0 or lock.limit ~= EXCLUSIVE) do
    local e = waiter_at('0')
    if not e then -- a key of the queue was deleted or evicted; the waiters will come back with their tickets
      clear_queue()
    elseif e.token ~= caller and (e.deadline < now or not listening(e)) then
      dequeue(e)
    elseif e.has_turn and turns().under_way(e) then
      break
    elseif e.has_turn and turns().taken(e) then
      dequeue(e)
      wake(e.channel, encode(e))
    elseif fits(e) then
      local channel = e.channel
      dequeue(e)
      local text = admit(e, 'granted')
      if e.token == caller then
        own = e
      else
        wake(channel, text)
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
  return reply(status, e and encode(e), ...)
end
