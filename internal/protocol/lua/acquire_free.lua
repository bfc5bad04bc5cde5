-- A shortcut for acquire.lua: a plain lock of which no trace exists. It stores what acquire.lua would.
-- It comes first because merely defining the other steps takes as long as all of this.
-- It answers with the fence, from which the caller works out its entry.
if ARGV[4] ~= '' and redis.call('EXISTS', NAME, STATE, RECEIPT) == 0 then
  local token, terms = ARGV[2], ARGV[3]
  local ends = now + terms:match('^%S+ ttl=(%d+)')
  local fence, deadline = string.format('%d', micros), string.format('%d', ends)
  local since, expires = fence:sub(1, -4), evicts and '0' or string.format('%d', ends + LINGER)
  local entry = 'held ' .. deadline .. ' ' .. since .. ' ' .. since .. ' ' .. fence .. ' 0 - ' .. terms
  local summary = '3 ' .. fence .. ' 1 0 ' .. deadline .. ' ' .. deadline .. ' 0 0  ' .. expires .. ' 0 0 0 - ' .. token
  redis.call('SET', NAME, token, 'PXAT', deadline)
  redis.call('HSET', STATE, 'lock', summary, 'h:' .. token, entry)
  if expires ~= '0' then
    redis.call('PEXPIREAT', STATE, expires)
  end
  if ARGV[4] == 'recorded' then
    history().record_run('start', 0, entry, nil, true)
  end
  return micros
end
