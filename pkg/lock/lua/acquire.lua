-- Takes the lock, or joins the queue, or keeps a place in it. A waiter simply calls again.
--
-- The third and fourth arguments are from the caller's survey; see survey.lua and recognise.lua.
-- patience: 'once' to give up if busy, 'again' if the client will retry, 'queue' to wait here,
-- 'watch' to wait and be told who holds the lock.
-- lease, ticket, channel: a waiter's lease in ms, its place so far (0: none), where to wake it.
-- The remaining arguments are the tokens of the runs that the caller is inside of.
-- Details of 'busy' and 'waiting': holders, place, ms until a lease may end, the oldest holder.
local token, terms, known_run_id, _, allow_eviction, patience, lease, ticket, channel = unpack(ARGV)
local e = new_entry(token, terms)

local function enqueue(queued)
  if lock.waiters == 0 then
    clear_queue()
  end
  e.deadline, e.channel = now + lease, channel
  if ticket ~= '0' and not listening(e) then
    e.channel = '-' -- or it would be passed over at every turn
  end
  if queued then
    e.fence, e.since, e.deadline = queued.fence, queued.since, math.max(e.deadline, queued.deadline)
  else
    e.fence = ticket ~= '0' and ticket + 0 or next_number()
    call('ZADD', QUEUE, format('%d', e.fence), token)
  end
  lock.waiters = lock.waiters + call('HSET', WAITERS, token, encode(e))
  if e.deadline > lock.queued then
    lock.queued = e.deadline + LINGER -- with slack, so that most callers skip this
    call('PEXPIREAT', QUEUE, lock.queued)
    call('PEXPIREAT', WAITERS, lock.queued)
  end
end

-- Each waiter clears away the dead just ahead of it, so none pile up behind a long job.
local function place_in_queue()
  local ahead = call('ZRANK', QUEUE, token) or 0
  while ahead > 0 do
    local previous = waiter(call('ZRANGE', QUEUE, ahead - 1, ahead - 1)[1])
    if not previous or previous.deadline >= now then
      break
    end
    dequeue(previous)
    ahead = ahead - 1
  end
  return ahead + 1
end

local function confirm(own)
  if own.limit ~= e.limit or has(own, DETACHED) ~= has(e, DETACHED) then
    return reply('reused')
  elseif own.status == 'revoked' then
    return reply('revoked', own, revocation(own))
  elseif starting() then
    return reply('starting') -- the entry may be from a snapshot, and about to be outbid
  end
  prolong(own, e.ttl, own.status == 'granted')
  return reply('held', own)
end

local function refuse(status, ...)
  local queued = waiter(token)
  if queued and queued.id == e.id then
    dequeue(queued)
  end
  return reply(status, nil, ...)
end

local function inside_a_holder()
  for i = 10, #ARGV do
    if holder(ARGV[i]) then
      return true
    end
  end
end

local function acquire(own)
  if own then
    return confirm(own)
  end
  local queued = waiter(token)
  if not queued and evicts and allow_eviction == '0' then
    return reply('evicting')
  elseif not queued and starting() then
    return reply('starting')
  elseif ticket == '0' and e.limit > 0 and lock.holders > 0 and lock.limit > 0 and e.limit ~= lock.limit then
    return refuse('limit', lock.limit)
  end

  local in_line = (patience == 'queue' or patience == 'watch') and (lock.waiters > 0 or not fits(e)) and not too_early(e)
  if in_line then
    enqueue(queued)
  end
  own = promote(in_line and token)
  if own then
    return confirm(own)
  elseif too_early(e) then
    tally('skipped', e)
    return refuse('skipped')
  elseif lock.waiters == 0 and fits(e) and not starting() then
    admit(e)
    prolong(e, e.ttl)
    return reply('held', e)
  elseif inside_a_holder() then
    return refuse('nested')
  end

  local lease_ends = lock.holders > 0 and lock.soonest - now or -1
  if not in_line then
    if patience == 'once' then
      tally('busy', e)
    end
    return reply('busy', nil, lock.holders, 0, lease_ends, oldest_holder())
  elseif ticket == '0' then -- most waits are over before anyone asks about them
    return reply('waiting', e, lock.holders, lock.waiters, lease_ends)
  elseif patience == 'queue' then
    return reply('waiting', e, lock.holders, place_in_queue(), lease_ends)
  end
  return reply('waiting', e, lock.holders, place_in_queue(), lease_ends, oldest_holder())
end

survey(known_run_id)
if call('EXISTS', RECEIPT) == 1 then
  return reply('missing') -- held up on the way, and its sender has long moved on
end
local result = acquire(load(token))
save()
return result
