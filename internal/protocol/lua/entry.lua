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

-- The terms begin at position start of text.
local function new_entry(token, text, start)
  local brace = text:find('{', start, true) or #text + 1
  local terms, details = text:sub(start, brace - 1), text:sub(brace)
  local e = {
    token = token, terms = terms, details = details,
    status = 'waiting', deadline = 0, renewed = now, since = now, fence = 0, slot = 0, channel = '-',
    limit = EXCLUSIVE, pool = '-', zone = 0,
  }
  if not terms:find('^id=') then
    e.old_terms, e.terms = terms, format1().upgrade_terms(terms)
  end
  for name, value in e.terms:gmatch('([^= ]+)=([^ ]+)') do
    e[name] = value
  end
  e.limit, e.has_turn = e.limit + 0, e.turn or e.once
  return e
end

local function decode(token, text)
  local status, deadline, renewed, since, fence, slot, channel, start =
    text:match('^(%a+) (%d+) (%d+) (%d+) (%d+) (%d+) ([^ ]+) ()')
  local e = new_entry(token, text, start)
  e.status, e.deadline, e.renewed, e.since = status, deadline + 0, renewed + 0, since + 0
  e.fence, e.slot, e.channel = fence + 0, slot + 0, channel
  return e
end

local function encode(e)
  local head = string.format('%s %d %d %d %d %d %s ', e.status, e.deadline, e.renewed, e.since, e.fence, e.slot, e.channel)
  return head .. (lock.format == 1 and e.old_terms or e.terms) .. e.details
end

-- Returns the fields of the state that start with a two-letter prefix, by the rest of their names.
local function fields(prefix)
  local all, chosen = redis.call('HGETALL', STATE), {}
  for i = 1, #all, 2 do
    if all[i]:sub(1, 2) == prefix then
      chosen[all[i]:sub(3)] = all[i + 1]
    end
  end
  return chosen
end

local function holder(token)
  local text = lock.holders > 0 and redis.call('HGET', STATE, 'h:' .. token)
  return text and decode(token, text)
end

local function holders()
  local entries = {}
  for token, text in pairs(fields('h:')) do
    entries[#entries + 1] = decode(token, text)
  end
  return entries
end

-- Sets a term, or removes it if value is nil or ''.
local function set_term(e, name, value)
  if e[name] then
    e.terms = e.terms:gsub(' ' .. name .. '=%S+', '')
  end
  e[name] = value ~= '' and value or nil
  if e[name] then
    e.terms = e.terms .. name .. '=' .. value .. ' '
  end
end

-- Every script answers with a status, the time, the caller's entry, and details that depend on the status.
local function reply(status, entry, ...)
  return {status, now, entry or '', ...}
end

-- A full server refuses a script only at its first write, and never refuses a deletion.
-- So a script that must work there begins with this one, which deletes nothing.
local function allow_writes()
  redis.call('HDEL', STATE, '')
end
