-- Attaches a step to a detached lock. The step renews it from then on, and must be stopped before it can pass on.
--
-- keeper is '1' for a step that its owner's release does not stop. channel is where to tell it of a revocation.
-- A caller with survivors, processes that it cannot kill, joins whoever holds the lock with this token, even if it is revoked.
local _, token, step, lease, keeper, channel, survivors = unpack(ARGV)

allow_writes()
local e = load(token)
if not e or redis.call('EXISTS', RECEIPT) == 1 then
  return hand_over('missing')
elseif survivors == '' then
  if e.status == 'revoked' then
    return hand_over('missing')
  elseif not e.detached or step_deadline(e) and e.step ~= step or not upgrade() then
    return hand_over('busy', nil, lock.holders, 0, -1, encode(e), token)
  end
  if e.step ~= step then
    detach(e, history().exit_code(0, e.terms))
    set_term(e, 'step', step)
    set_term(e, 'step_until', '0')
    set_term(e, 'keeper', keeper)
    e.channel = channel
  end
end
keep_alive(e, lease, survivors)
return hand_over('held', e)
