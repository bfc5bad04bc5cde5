-- Deletes all that rlock keeps about a lock that nobody holds or awaits. Another client's key stays.
local _, receipt_ms = unpack(ARGV)

load('')
promote()
local status = read_receipt() or lock.holders + lock.waiters > 0 and 'busy'
if not status then
  status = redis.call('DEL', STATE, QUEUE, WAITERS, HISTORY, RUNS) == 0 and 'missing' or 'released'
  stored, stored_expiry, lock.format, lock.turns, lock.notices = nil, nil, 3, 0, 0
end
write_receipt(status, receipt_ms)
return hand_over(status, nil, lock.holders, 0, -1, oldest_holder()) -- which keeps the fence, should the clock not have passed it yet
