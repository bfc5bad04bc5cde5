-- A holder or waiter leaves, and the next in line gets the lock.
--
-- how: 'end', 'lost' or 'unstarted' for a holder whose work is over, with its exit code;
-- 'busy' or 'undone' for a call that gave up before it knew of any grant.
-- id names the call that acquired, text its entry; a stand-in for a dead holder has neither.
-- The third and fourth arguments name the server that it last heard from; see recognise.lua.
local token, id, last_run_id, _, receipt_ms, how, code, text = unpack(ARGV)
local gave_up = how == 'busy' or how == 'undone'

-- As the first write, GETDEL also gets us past a full server.
local receipt = call('GETDEL', RECEIPT)
local e = load(token)

-- The receipt answers replays, and turns away this call's acquire should it still be on its way.
local function finish(status, ...)
  call('SET', RECEIPT, status, 'PX', receipt_ms)
  return hand_over(status, nil, ...)
end

if receipt then
  return finish(receipt)
end
if text ~= '' then
  e = own_entry(e, token, text, last_run_id)
  if not e and decode(token, text).deadline < now then
    return finish('lapsed')
  end
elseif e and id ~= '' and e.id ~= id then
  e = nil
end

if not e then
  local queued = waiter(token)
  if queued and (id == '' or queued.id == id) then
    dequeue(queued)
    if how == 'busy' then
      tally('busy', queued)
    end
  end
  return finish('missing', lock.holders, 0, -1, oldest_holder())
end

local note = e.status == 'revoked' and revocation(e)
dismiss(e)
if gave_up or how == 'unstarted' then
  refund_period(e)
elseif note or how == 'lost' or code ~= '0' then
  run_failed(e)
end
if has(e, RECORDED) then
  record(gave_up and 'undone' or (note or how == 'lost') and 'lost' or 'end', code + 0, e)
end
if note then
  return finish('revoked', note)
end
return finish('released')
