-- Records the end of a run that has no entry: it never got one, its lease has run out, or the server has forgotten it.
local _, token, text, receipt_ms, kind, code, started, why = unpack(ARGV)

load(token)
if not read_receipt() then
  local e = decode(token, text)
  if e.fence == 0 then
    e.since = now
  end
  set_term(e, 'why', why)
  if e.has_turn and upgrade() then
    end_turn(e, kind, code + 0, started == '1')
  end
  if e.history then
    history().record_run(kind, code + 0, encode(e))
  end
end
write_receipt('reported', receipt_ms)
return hand_over('released')
