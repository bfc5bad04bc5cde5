-- Holders and waiters are the same thing: an entry with a deadline on Redis's clock.
--
-- An entry has seven fields that scripts change, then terms as name=value, then JSON that describes the caller.
-- The terms are stored as they came, so those that a later release has added pass through unharmed.

local EXCLUSIVE, SHARED = 0, -1 -- any other limit is the size of a pool

-- What the state's summary says. soonest and latest bound the holders' deadlines, so that most calls need not read them all.
-- queued, turns and notices say until when the queue, the record of turns and the notices to dismissed waiters are needed.
local lock = {
  format = 3, fence = 0, holders = 0, limit = EXCLUSIVE, soonest = 0, latest = 0, waiters = 0, queued = 0, slots = '',
  ticket = 0, turns = 0, notices = 0, pool = '-', value = '',
}

local function new_entry(token, text)
  local terms, details = match(text, '^([^{]*)(.*)')
  local e = {
    token = token, terms = terms, details = details,
    status = 'waiting', deadline = 0, renewed = now, since = now, fence = 0, slot = 0, channel = '-',
    limit = EXCLUSIVE, pool = '-', zone = 0,
  }
  if not find(terms, '^id=') then
    e.old_terms, e.terms = terms, upgrade_terms(terms)
  end
  for name, value in string.gmatch(e.terms, '([%l_]+)=(%S+)') do
    e[name] = value
  end
  e.limit = e.limit + 0
  return e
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
  local head = format('%s %d %d %d %d %d %s ', e.status, e.deadline, e.renewed, e.since, e.fence, e.slot, e.channel)
  return head .. (lock.format == 1 and e.old_terms or e.terms) .. e.details
end

-- Sets a term, or removes it if value is nil or ''.
local function set_term(e, name, value)
  if e[name] then
    e.terms = string.gsub(e.terms, ' ' .. name .. '=%S+', '')
  end
  e[name] = value ~= '' and value or nil
  if e[name] then
    e.terms = e.terms .. name .. '=' .. value .. ' '
  end
end

-- Every script answers with a status, the time, the caller's entry, and details that depend on the status.
local function reply(status, e, ...)
  return {status, now, e and encode(e) or '', ...}
end

-- A full server refuses a script only at its first write, and never refuses a deletion.
-- So a script that must work there begins with this one, which deletes nothing.
local function allow_writes()
  call('HDEL', STATE, '')
end
