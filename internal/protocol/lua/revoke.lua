-- Releases a lock from outside, or takes a waiter out of its queue.
-- While the answer is 'revoking', the holder is stopping: call again.
--
-- id, if given, names the one grant that the caller saw, so that a successor is safe.
-- note says who asks and why; recorded is '1' to put that in the history. owner is the token's digest, as history has it.
local _, token, id, note, recorded, receipt_ms, owner = unpack(ARGV)

-- The receipt names the grant that this call has dealt with, or is its refusal.
local dealt_with, e = read_receipt(), load(token)

local function finish(status, grant)
  write_receipt(grant or status, receipt_ms)
  return hand_over(status, status == 'revoking' and e)
end

-- Reports whether the token has held this lock before. If it lost the lock, the history notes that its owner knows now.
local function acknowledge()
  for _, line in ipairs(redis.pcall('LRANGE', HISTORY, '0', '-1')) do
    local kind, entry = line:match('^3 (%a+) %d+ %S+ ([^\n]*)')
    if entry and entry:match('^[^{]* owner=(%x+)') == owner and kind ~= 'busy' and kind ~= 'skipped' then
      if kind == 'start' then
        history().record_run('lost', 0, entry)
      end
      if kind ~= 'end' and kind ~= 'told' then
        history().record('told', 0, entry, note)
      end
      return true
    end
  end
end

if dealt_with == 'missing' or dealt_with == 'lapsed' then
  return finish(dealt_with)
elseif dealt_with then
  return finish(e and e.id == dealt_with and 'revoking' or 'released', dealt_with)
elseif e and (id == '' or e.id == id) then
  local kind = id == '' and e.detached and e.status ~= 'revoked' and 'end' or 'lost'
  if recorded == '1' or e.history then
    if e.detached and e.status ~= 'revoked' then
      history().record_run(kind, 0, encode(e), note)
    elseif not e.detached then
      history().record('forced', 0, encode(e), note)
    end
  end
  return finish(revoke(e, kind, note) and 'released' or 'revoking', e.id)
elseif id ~= '' then
  return finish('missing')
elseif key == 'foreign' and found == token then -- the classic compare-and-delete
  redis.call('DEL', NAME)
  key = 'absent'
  if recorded == '1' then
    history().record('forced', 0, '', note)
  end
  return finish('released', '-')
end
local queued = waiter(token)
if queued then
  dismiss(queued, 'removed ' .. note)
  return finish('released', '-')
end
return finish(acknowledge() and 'lapsed' or 'missing')
