-- Sets the time that a token's lock has left. A ttl of 0 means the one it was acquired with.
local _, token, ttl, receipt_ms = unpack(ARGV)

local replayed, e = read_receipt(), load(token)
write_receipt('extended', receipt_ms)
if not e or e.status == 'revoked' then
  return hand_over('missing')
end
prolong(e, ttl == '0' and e.ttl or ttl, not replayed) -- a replay must not undo a later extension
return hand_over('held', e)
