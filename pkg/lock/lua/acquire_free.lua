-- A shortcut for acquire.lua, to the same end: a plain lock of which no trace exists.
-- It comes first because merely defining the other steps takes as long as all of this.
do
  local token, terms, known_run_id = unpack(ARGV)
  local ttl = match(terms, '^0 (%d+) 0 %- ') -- exclusive, with no period and no flags
  if ttl and call('EXISTS', NAME, STATE, RECEIPT) == 0 and not starting() and run_id == known_run_id then
    local deadline = now + ttl
    local entry = format(ENTRY, 'held', deadline, now, now, micros, 0, '-') .. terms
    call('SET', NAME, token, 'PXAT', format('%d', deadline))
    call('HSET', STATE, 'h:' .. token, entry, 'lock', format(SUMMARY, micros, 1, 0, deadline, deadline, 0, 0, '') .. token)
    call('PEXPIREAT', STATE, format('%d', deadline + LINGER))
    return {'held', entry, run_id, -1}
  end
end
