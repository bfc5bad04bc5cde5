-- Holders and waiters are the same thing: an entry with a deadline on Redis's clock.

local EXCLUSIVE, SHARED = 0, -1 -- any other limit is the size of a pool

-- Terms are what the caller asked for. They never change, so they stay as they came.
local function new_entry(token, terms)
  local limit, ttl, period, flags, id = match(terms, '^(%S+) (%d+) (%d+) (%S+) (%S+)')
  return {
    token = token, terms = terms, limit = limit + 0, ttl = ttl + 0, period = period + 0, flags = flags, id = id,
    status = 'waiting', deadline = 0, renewed = now, since = now, fence = 0, slot = 0, channel = '-',
  }
end

local DETACHED, RETRY_FAILED, RECORDED, DEADLINE_MS, DEADLINE_S = 'd', 'r', 'h', 'm', 's'

local function has(e, flag)
  return e.flags ~= '-' and find(e.flags, flag, 1, true) ~= nil
end

local function decode(token, text)
  local status, deadline, renewed, since, fence, slot, channel, terms =
    match(text, '^(%a+) (%d+) (%d+) (%d+) (%d+) (%d+) (%S+) (.*)')
  local e = new_entry(token, terms)
  e.status, e.deadline, e.renewed, e.since = status, deadline + 0, renewed + 0, since + 0
  e.fence, e.slot, e.channel = fence + 0, slot + 0, channel
  return e
end

local function encode(e)
  return format('%s %d %d %d %d %d %s ', e.status, e.deadline, e.renewed, e.since, e.fence, e.slot, e.channel) .. e.terms
end
