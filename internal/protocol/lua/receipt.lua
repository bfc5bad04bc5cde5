-- Any call may be sent twice. One that must not act twice leaves a receipt, and a replay answers from that.
-- A refusal leaves one too: a copy that was held up could otherwise act on what its sender has done since.

allow_writes()

local function read_receipt()
  local receipt = redis.call('GETRANGE', RECEIPT, '0', '-1')
  return receipt ~= '' and receipt
end

-- A replay writes it again, because WAIT only speaks for a connection that has written.
local function write_receipt(text, life)
  redis.call('SET', RECEIPT, text, 'PX', life)
end
