-- Sets the time that a token's lock has left. A ttl of 0 means the one it was acquired with.
local token, ttl, receipt_ms = unpack(ARGV)

-- A replay must not undo a later extension. As the first write, DEL also gets us past a full server.
local replayed = call('DEL', RECEIPT) == 1
call('SET', RECEIPT, '', 'PX', receipt_ms)
survey()
if starting() then
  return reply('starting')
end
local e = load(token)
if not e or e.status == 'revoked' then
  return hand_over('missing')
end
prolong(e, ttl == '0' and e.ttl or ttl + 0, not replayed)
return hand_over('held', e)
