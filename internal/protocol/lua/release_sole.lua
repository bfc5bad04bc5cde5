-- A shortcut for release.lua: the only holder of a plain lock leaves, and nobody waits.
-- The state can go with it once the clock has passed the last fence, since the clock then keeps fences growing.
if ARGV[4] ~= '' then
  local _, token, id, _, receipt_ms, kind, code, _, last_fence = unpack(ARGV)
  local summary, entry = unpack(redis.call('HMGET', STATE, 'lock', 'h:' .. token))
  local fence = entry and summary:match('^3 (%d+) 1 0 %d+ %d+ 0 0  %d+ %d+ 0 0 ')
  if fence and math.max(fence, last_fence) < micros and entry:match('^held [^=]*=(%S+)') == id
    and redis.pcall('GETRANGE', NAME, '0', '256') == token then
    redis.call('DEL', NAME, STATE)
    redis.call('SET', RECEIPT, 'released', 'PX', receipt_ms)
    if ARGV[4] == 'recorded' then
      history().record_run(kind, code + 0, entry)
    end
    return 'released'
  end
end
