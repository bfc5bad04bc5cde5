-- A shortcut for acquire.lua: a plain lock of which no trace exists, on a server that the caller has surveyed.
-- It comes first because merely defining the other steps takes as long as all of this.
-- It stores the brief form and answers with the fence, from which the rest of the entry follows.
do
  local token, terms, known_run_id = unpack(ARGV)
  if call('EXISTS', NAME, STATE, RECEIPT) == 0 and not starting() and run_id == known_run_id then
    local deadline = format('%d', now + match(terms, '^0 (%d+)'))
    call('SET', NAME, token, 'PXAT', deadline)
    call('HSET', STATE, 'lock', format('2 %d ', micros) .. terms .. '\n' .. token)
    call('PEXPIREAT', STATE, deadline)
    return micros
  end
end
