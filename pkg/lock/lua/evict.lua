-- Deletes another client's lock, if it is still exactly what the caller saw.
--
-- The remaining arguments are the value of a string, or the fields and values of a hash.
local kind, note, recorded, receipt_ms = unpack(ARGV)

local function unchanged()
  if key ~= 'foreign' or call('TYPE', NAME).ok ~= kind then
    return false
  elseif kind == 'string' then
    return found == ARGV[5]
  end
  for i = 5, #ARGV, 2 do
    if call('HGET', NAME, ARGV[i]) ~= ARGV[i + 1] then
      return false
    end
  end
  return call('HLEN', NAME) * 2 == #ARGV - 4
end

-- As the first write, DEL also gets us past a full server.
local replayed = call('DEL', RECEIPT) == 1
load('')
if not replayed then
  if not unchanged() then
    return hand_over('missing')
  end
  call('DEL', NAME)
  key = 'absent'
  if recorded == '1' then
    record('forced', 0, nil, note)
  end
end
call('SET', RECEIPT, '', 'PX', receipt_ms)
return hand_over('released')
