-- A shortcut for release.lua, to the same end: a plain lock that is as its holder last saw it, and that nobody waits for.
do
  local token, _, _, _, receipt_ms, text = unpack(ARGV)
  -- Held, exclusive, with no period and no flags.
  if find(text, '^held %d+ %d+ %d+ %d+ 0 %- 0 %d+ 0 %- ') then
    local summary, marker, entry = unpack(call('HMGET', STATE, 'lock', 'once', 'h:' .. token))
    -- One exclusive holder, and no waiters.
    local fence = entry == text and not marker and match(summary, '^1 (%d+) 1 0 %d+ %d+ 0 ')
    if fence and fence + 0 < micros and redis.pcall('GETRANGE', NAME, '0', '256') == token then
      call('DEL', NAME, STATE)
      call('SET', RECEIPT, 'released', 'PX', receipt_ms)
      return {'released'}
    end
  end
end
