-- What renew.lua and reclaim.lua share.
--
-- id and fence name the caller's grant, and step its step, if it is attached.
-- behind is how many of its client's callers wait behind it, or ''.
local _, token, id, fence, step, lease, survivors, behind = unpack(ARGV)

local function is_callers(e)
  return e and e.id == id and e.fence == fence + 0 and (step == '' or e.step == step)
end

local function renew(e)
  if not is_callers(e) then
    save()
    return reply('missing')
  end
  set_term(e, 'behind', behind)
  keep_alive(e, lease, survivors)
  save()
  if key == 'foreign' then
    return reply('overwritten', encode(e), revocation(e))
  elseif e.status ~= 'revoked' or survivors ~= '' then
    return reply('held', encode(e))
  end
  return reply('revoked', encode(e), revocation(e))
end

allow_writes()
