-- Renews a lease on a server that may have forgotten it. Until the epoch opens, a live holder may put its entry back.
--
-- Its lease is still running, so any entry in its way is from an old snapshot, or is a grant that nobody may act on yet.
local text, opens = ARGV[9], ARGV[10] + 0

local function conflict(a, b)
  return a.token == b.token or a.limit ~= b.limit or a.limit ~= SHARED and a.slot == b.slot
end

local e, own = load(token), decode(token, text)
-- A receipt means that the holder's release has overtaken this call.
if is_callers(e) or now >= opens or own.deadline < now or key == 'foreign' or redis.call('EXISTS', RECEIPT) == 1 then
  return renew(e)
end

if lock.format == 1 then
  clear_queue()
  lock.format = 3
end
-- A crowd reclaims all at once, so each must not read all the others.
local room = not e and own.limit == lock.limit and own.limit ~= EXCLUSIVE and lock.slots:sub(own.slot, own.slot) ~= 'x'
for _, other in ipairs(room and {} or holders()) do
  if conflict(own, other) then
    remove_early(other)
    if other.history and other.fence > own.fence then
      history().record_run('undone', 0, encode(other))
    end
  end
end
add_holder(own)
store(own)
return renew(own)
