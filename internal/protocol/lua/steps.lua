-- A step is a call that is attached to a detached lock, and renews it while it runs.

-- Forgets the step, but not that it failed.
local function detach(e, code)
  if not e.failed and code ~= 0 then
    set_term(e, 'failed', string.format('%d', code))
  end
  for _, term in ipairs({'step', 'step_until', 'keeper'}) do
    set_term(e, term)
  end
  e.channel = '-'
end

-- Gives a live holder, or its step, another lease. A revoked one gets more time only for work that it cannot stop.
local function keep_alive(e, lease, survivors)
  if e.status == 'revoked' and survivors == '' then
    return
  end
  if survivors ~= '' then
    set_term(e, 'survivors', survivors)
  end
  lease = math.min(lease, e.ttl)
  if e.step then
    set_term(e, 'step_until', string.format('%d', math.max(e.step_until, now + lease)))
  end
  prolong(e, e.status == 'revoked' and lease or e.ttl)
end
