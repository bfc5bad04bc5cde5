-- Deletes all that rlock keeps about a lock that nobody holds or awaits. Another client's key stays.
local _, receipt_ms = unpack(ARGV)

load('')
promote()
if read_receipt() then
  write_receipt('forgotten', receipt_ms)
  return hand_over('released')
elseif lock.holders + lock.waiters > 0 then
  return hand_over('busy', nil, lock.holders, 0, -1, oldest_holder())
elseif redis.call('DEL', STATE, QUEUE, WAITERS, HISTORY, RUNS) == 0 then
  return reply('missing')
end
write_receipt('forgotten', receipt_ms)
stored, had_expiry, lock.format, lock.turns, lock.notices = nil, false, 3, 0, 0
return hand_over('released') -- which keeps the fence, should the clock not have passed it yet
