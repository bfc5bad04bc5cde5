-- Takes the lock, or joins the queue, or keeps a place in it. A waiter simply calls again.
--
-- mode: 'once' to give up if busy, 'again' if the client will retry, 'queue' to wait here, 'peek' to ask only about the turn.
-- lease, channel, ticket: a waiter's lease in ms, where to wake it, and its place so far, if any.
-- clock: the time of a caller that names a turn. The remaining arguments are the tokens of the runs that the caller is inside of.
-- Details of 'busy' and 'waiting': holders, place, ms until a lease may end, the oldest holder's entry and token.
local _, token, terms, _, mode, lease, channel, ticket, clock = unpack(ARGV)
ticket = ticket or '0'
local e = new_entry(token, terms, 1)

-- A caller names its turn by its own clock. One that is far ahead could use up the future.
local MAX_SKEW = 300000

local function take_ticket(queued)
  if queued then
    ticket = queued.ticket
  elseif ticket == '0' then
    lock.ticket = math.max(lock.ticket + 1, micros)
    ticket = string.format('%d', lock.ticket)
  end
  set_term(e, 'ticket', ticket)
end

-- The field 'newest' has the ticket, details and token of the latest caller that supersedes. Returns that caller's details if it is not e.
local function supersede()
  local newest, details, other = string.match(redis.call('HGET', STATE, 'newest') or '0 \n', '^(%d+) (.-)\n(.*)')
  if newest + 0 > e.ticket + 0 then
    return details
  end
  local earlier = other ~= token and waiter(other)
  if earlier and earlier.supersede then
    dismiss(earlier, 'superseded ' .. e.details)
  end
  lock.notices = now + NOTICE_LIFE
  redis.call('HSET', STATE, 'newest', e.ticket .. ' ' .. e.details .. '\n' .. token)
end

-- Returns the caller's entry as it is stored.
local function enqueue(queued, returning)
  if lock.waiters == 0 then
    clear_queue()
  end
  e.deadline, e.channel = now + lease, channel
  if returning and not listening(e) then
    e.channel = '-' -- or it would be passed over at every turn
  end
  if queued then
    e.since, e.deadline = queued.since, math.max(e.deadline, queued.deadline)
  end
  local text = encode(e)
  local added = redis.call('ZADD', QUEUE, string.format('%d', -(e.priority or 0)), member(e))
  local stored = redis.call('HSET', WAITERS, token, text)
  if not queued then
    lock.waiters = lock.waiters + 1
  end
  -- A key that was evicted has just been made again, with no expiry.
  if e.deadline > lock.queued or returning and added + stored > 0 then
    lock.queued = math.max(lock.queued, e.deadline + LINGER) -- with slack, so that most callers skip this
    redis.call('PEXPIREAT', QUEUE, string.format('%d', lock.queued))
    redis.call('PEXPIREAT', WAITERS, string.format('%d', lock.queued))
  end
  return text
end

-- Each waiter clears away the dead just ahead of it, so none pile up behind a long job.
local function place_in_queue(returning)
  local ahead = redis.call('ZRANK', QUEUE, member(e)) or 0
  while returning and ahead > 0 do
    local previous = waiter_at(string.format('%d', ahead - 1))
    if not previous or previous.deadline >= now then
      break
    end
    dequeue(previous)
    ahead = ahead - 1
  end
  return ahead + 1
end

local function refuse(status, ...)
  local queued = waiter(token)
  if queued and queued.id == e.id then
    dequeue(queued)
  end
  if e.history and (status == 'skipped' or status == 'dismissed') then
    history().tally(status == 'skipped' and status or 'busy', encode(e))
  end
  return reply(status, nil, ...)
end

local function confirm(own)
  if own.limit ~= e.limit or own.pool ~= e.pool or own.detached ~= e.detached then
    return reply('reused')
  elseif own.status == 'revoked' then
    return reply('revoked', encode(own), revocation(own))
  end
  -- The turn may have been used up behind this grant's back, as when the server had forgotten its real run.
  -- The entry stays until its caller gives it back, since this call could be a late copy.
  local run = own.has_turn and own.id == e.id and turns().taken(own)
  if run then
    return refuse('skipped', run)
  end
  return reply('held', prolong(own, e.ttl, own.status == 'granted'))
end

local function inside_a_holder()
  for i = 10, #ARGV do
    if holder(ARGV[i]) then
      return true
    end
  end
end

-- Returns the reply to a request that no wait could satisfy.
local function objection()
  local notice = lock.notices >= now and redis.call('HGET', STATE, 'x:' .. e.id)
  local run = e.has_turn and not turns().under_way(e) and turns().taken(e)
  if notice then
    return refuse('dismissed', notice:match('^%d+ (.*)'))
  elseif key == 'foreign' and is_data() then
    return refuse('data')
  elseif e.turn and (math.abs(clock - now) > MAX_SKEW or e.turn - now > MAX_SKEW) then
    return refuse('skewed')
  elseif run then
    return refuse('skipped', run)
  elseif ticket == '0' and e.limit > 0 and lock.holders > 0 and lock.limit > 0 and (e.limit ~= lock.limit or e.pool ~= lock.pool) then
    return refuse('limit', lock.limit, lock.pool)
  end
end

local function acquire()
  local queued, returning = waiter(token), ticket ~= '0'
  local function admissible()
    return mode ~= 'peek' and lock.waiters == 0 and fits(e) and not (e.has_turn and turns().under_way(e)) and upgrade()
  end
  local in_line = mode == 'queue' and not admissible() and lock.format == 3
  if in_line and inside_a_holder() and (lock.waiters > 0 or not fits(e)) then
    return refuse('nested')
  elseif in_line or e.supersede and admissible() then
    take_ticket(queued)
    local newer = e.supersede and supersede()
    if newer then
      return refuse('dismissed', 'superseded ' .. newer)
    end
  end
  local entry = in_line and enqueue(queued, returning)

  local own = promote(in_line and token)
  if own then
    return confirm(own)
  elseif not in_line and admissible() then
    e.deadline = now + e.ttl
    return reply('held', admit(e, 'held'))
  end
  local run = e.has_turn and mode ~= 'queue' and not e.retry and turns().under_way(e)
  if run then
    return refuse('skipped', run)
  elseif inside_a_holder() then
    return refuse('nested')
  elseif e.history and mode == 'once' then
    history().tally('busy', encode(e))
  end
  local lease_ends = lock.holders > 0 and lock.soonest - now or -1
  return reply(mode == 'queue' and 'waiting' or 'busy', entry,
    lock.holders, in_line and place_in_queue(returning) or 0, lease_ends, oldest_holder())
end

if redis.call('EXISTS', RECEIPT) == 1 then
  return reply('missing') -- held up on the way, and its sender has long moved on
end
local own = load(token)
local result = own and confirm(own) or objection() or acquire()
save()
return result
