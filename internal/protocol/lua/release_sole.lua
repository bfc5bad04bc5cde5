-- A shortcut for release.lua: the only holder of a plain lock leaves, and nobody waits. It knows its grant by the fence.
-- The state can go with it once the clock has passed the last fence, since the clock then keeps fences growing.
if shortcut ~= '' then
  local summary, revoked = unpack(redis.call('HMGET', STATE, 'lock', 'r:' .. token))
  if summary and not revoked and summary:match('^3 (%d+) 1 0 %d+ %d+ 0 0  %d+ %d+ 0 0 ') == fence
    and last_fence < micros and redis.pcall('GETRANGE', NAME, '0', '256') == token then
    local entry = shortcut == 'recorded' and redis.call('HGET', STATE, 'h:' .. token)
    redis.call('DEL', NAME, STATE) -- first, which gets the other writes past a full server
    redis.call('SET', RECEIPT, 'released', 'PX', receipt_ms)
    if entry then
      history().record_run(kind, code, entry)
    end
    return 'released'
  end
end
