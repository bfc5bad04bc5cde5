-- A shortcut for release.lua: a lock that is still as acquire_free.lua left it.
-- That was a round trip ago, so a clock that does not step back has passed its fence, and nothing need stay.
do
  local token, id, _, _, receipt_ms = unpack(ARGV)
  local brief_id = match(call('HGET', STATE, 'lock') or '', '^2 %d+ 0 %d+ 0 %- (%S+)')
  if brief_id == id and redis.pcall('GETRANGE', NAME, '0', '256') == token then
    call('DEL', NAME, STATE)
    call('SET', RECEIPT, 'released', 'PX', receipt_ms)
    return 'released'
  end
end
