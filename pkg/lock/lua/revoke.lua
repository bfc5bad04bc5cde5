-- Releases a lock from outside. While the answer is 'revoking', its holder is stopping: call again.
--
-- id, if given, names the one grant that the caller saw, so that a successor is safe.
-- note says who asks and why; recorded is '1' to put that in the history.
local token, id, note, recorded, receipt_ms = unpack(ARGV)

-- The receipt names the grant that this call has dealt with. As the first write, GETDEL also gets us past a full server.
local dealt_with = call('GETDEL', RECEIPT)
local e = load(token)

local function finish(status, grant)
  call('SET', RECEIPT, grant, 'PX', receipt_ms)
  return hand_over(status)
end

if dealt_with then
  return finish(e and e.id == dealt_with and 'revoking' or 'released', dealt_with)
elseif e and (id == '' or e.id == id) then
  if recorded == '1' or has(e, RECORDED) then
    record(id == '' and has(e, DETACHED) and 'end' or 'forced', 0, e, note)
  end
  revoke(e, note)
  return finish(has(e, DETACHED) and 'released' or 'revoking', e.id)
elseif id == '' and key == 'foreign' and found == token then -- the classic compare-and-delete
  call('DEL', NAME)
  key = 'absent'
  if recorded == '1' then
    record('forced', 0, nil, note)
  end
  return finish('released', '')
end
return hand_over('missing')
