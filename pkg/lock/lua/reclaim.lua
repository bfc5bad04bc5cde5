-- A restarted server has forgotten its locks, or reloaded old ones. While it grants nothing,
-- a live holder may put its entry back. Against an entry from a snapshot the higher fence wins.

local function conflict(a, b)
  return a.token == b.token or a.limit ~= b.limit or a.limit ~= SHARED and a.slot == b.slot
end

-- Returns the holder's entry, or nothing if it has lost the lock.
-- e is what token holds now; text and last_run_id are from the holder's last reply.
local function own_entry(e, token, text, last_run_id)
  if e and e.fence == match(text, '^%a+ %d+ %d+ %d+ (%d+)') + 0 then
    return e
  end
  if not starting() or run_id == last_run_id or last_run_id == '' or key == 'foreign' then
    return nil
  end
  local own = decode(token, text)
  -- A crowd reclaims all at once, so each must not read all the others.
  local room = not e and own.limit == lock.limit and own.limit ~= EXCLUSIVE and string.sub(lock.slots, own.slot, own.slot) ~= 'x'
  local others = room and {} or holders()
  for _, other in ipairs(others) do
    if conflict(own, other) and other.fence > own.fence then
      return nil
    end
  end
  for _, other in ipairs(others) do
    if conflict(own, other) then
      dismiss(other)
    end
  end
  add_holder(own)
  store(own)
  return own
end
