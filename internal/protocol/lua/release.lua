-- A holder, a step or a waiter leaves, and the next in line gets the lock.

-- The receipt also turns away this call's acquire, should it still be on its way.
local function finish(status, ...)
  write_receipt(status, receipt_ms)
  return hand_over(status, nil, ...)
end

local function is_callers(e)
  if step ~= '' then -- on a quorum, a step's id goes on with the number of its round
    return e.step and e.step:find(step, 1, true) == 1
  end
  return id == '' or e.id == id
end

local receipt, e = read_receipt(), load(token)
lock.fence = math.max(lock.fence, last_fence)
if not started then
  turns().give_back(id)
end
if receipt and receipt ~= 'missing' then
  return finish(receipt)
elseif not e or not is_callers(e) then
  local queued = waiter(token)
  if queued and is_callers(queued) then
    dequeue(queued)
    if queued.history and kind == 'busy' then
      history().tally('busy', encode(queued))
    end
  end
  return finish('missing')
end

local revoked = e.status == 'revoked'
if step == '' and step_deadline(e) then -- the step must stop first
  if e.history and not revoked then
    history().record_run('end', 0, encode(e))
  end
  revoke(e, 'end', e.details)
  return finish(revoked and 'revoked' or 'released', revocation(e))
end
if step ~= '' and not revoked and not (e.keeper and started) then
  detach(e, kind == 'lost' and math.max(code, 1) or code)
  set_term(e, 'survivors')
  prolong(e, e.ttl)
  return finish('released')
end

local note = revoked and revocation(e)
if kind == 'busy' then
  kind = 'undone'
elseif revoked and (started or step ~= '') then
  kind = e.released and 'end' or 'lost'
end
if kind == 'lost' then
  set_term(e, 'why', why)
end
remove_early(e)
end_turn(e, kind, code, started or step ~= '')
if e.history and not (revoked and e.detached and note ~= '') then -- revoke.lua has recorded how that one ended
  history().record_run(kind, code, encode(e), note)
end
if revoked and not (e.keeper and e.released) then
  return finish('revoked', note)
end
return finish('released')
