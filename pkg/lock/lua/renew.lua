-- Renews a live holder's lease. It names only keys that exist, and so works while their slot migrates.
local token, text, last_run_id = unpack(ARGV)

-- A full server refuses a script only at its first write, and never refuses this one.
call('HDEL', STATE, '')
survey()
local e = own_entry(load(token), token, text, last_run_id)
if e and e.status ~= 'revoked' then
  prolong(e, e.ttl)
end
save()

if not e then
  return reply('missing')
elseif e.status == 'revoked' then
  return reply(key == 'foreign' and 'overwritten' or 'revoked', e, revocation(e))
end
return reply('held', e)
