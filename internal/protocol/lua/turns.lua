-- A turn is something that must happen once. The caller names it, by a key (once) or by its time (turn, turn_end, zone).
--
-- A turn that is under way is found among the holders. For the others the state has history lines:
-- 'turn' for how the latest one ended, 'done' for the latest time that is used up, and 'k:KEY' for each key that is.

local MAX_KEYS = 100

-- Returns the fields of the state that start with a two-letter prefix, by the rest of their names.
local function fields(prefix)
  local all, chosen = call('HGETALL', STATE), {}
  for i = 1, #all, 2 do
    if string.sub(all[i], 1, 2) == prefix then
      chosen[string.sub(all[i], 3)] = all[i + 1]
    end
  end
  return chosen
end

-- Returns the entry in a history line, whether its run succeeded, and the line's kind.
local function run_in(line)
  local kind, code, entry = match(line, '^3 (%a+) %d+ (%S+) ([^\n]*)')
  return decode('', entry), kind == 'end' and code == '0', kind
end

-- Reports whether the turn of run makes that of e needless: it is the same or later. A host in a zone
-- further west names the same turn some hours on, so while run's turn lasts the wall clocks are compared too.
local function covers(run, e)
  if e.once or not run.turn then
    return e.once and run.once == e.once
  end
  return e.turn + 0 <= run.turn + 0 or e.turn + 0 < run.turn_end + 0 and e.turn + e.zone <= run.turn + run.zone
end

-- Returns the history line of the run that has used up e's turn, or '' if that is not known, or nil if none has.
local function turn_taken(e)
  if e.again or not (e.turn or e.once) then
    return nil
  elseif e.once then
    return call('HGET', STATE, 'k:' .. e.once) or nil
  end
  local line = call('HGET', STATE, 'done')
  if not line then
    local due, period = period_marker()
    return due > 0 and (now < due + period * 0.9 or e.turn + 0 <= due) and '' or nil
  end
  local run, succeeded, kind = run_in(line)
  -- A grant that lapses counts as a run. But if its call is still asking, it never heard of that grant.
  local unstarted = kind == 'undone' or kind == 'lost' and run.id == e.id
  local retries = (unstarted or e.retry and not succeeded) and covers(e, run)
  return covers(run, e) and not retries and line or nil
end

-- Gives back the turn that a lapsed grant has used up, now that its call says that it never started.
local function give_back_turn(id)
  local rest = match(call('HGET', STATE, 'done') or '', '^3 lost (.*)')
  if rest and match(rest, ' id=(%S+)') == id then
    call('HSET', STATE, 'done', '3 undone ' .. rest)
  end
end

local function keep_turn(e)
  if e.turn or e.once then
    lock.turns = math.max(lock.turns, now + e.keep)
  end
end

local function remember_key(key, line)
  call('HSET', STATE, 'k:' .. key, line)
  local count, oldest, oldest_fence = 0, nil, math.huge
  for other, text in pairs(fields('k:')) do
    local fence = match(text, '^3 %a+ %d+ %S+ %a+ %d+ %d+ %d+ (%d+)') + 0
    count = count + 1
    if fence < oldest_fence then
      oldest, oldest_fence = other, fence
    end
  end
  if count > MAX_KEYS then
    call('HDEL', STATE, 'k:' .. oldest)
  end
end

-- Notes how a holder's work has ended. Its turn is used up, unless the work never started or is to be retried.
local function end_turn(e, kind, code, started)
  code = e.detached and with_steps(code, e.terms) or code
  local used = started and (kind == 'end' and code == 0 or not e.retry)
  if e.old_terms and not used then
    local _, period, previous, fence = period_marker()
    if fence == e.fence then
      call('HSET', STATE, 'once', format('%d %d %d 0', previous, period, previous))
    end
  end
  if not started or not (e.turn or e.once) then
    return
  end
  keep_turn(e)
  local line = history_line(kind, code, encode(e))
  call('HSET', STATE, 'turn', line)
  if used and e.once then
    remember_key(e.once, line)
  elseif used then
    local done = call('HGET', STATE, 'done')
    if not done or run_in(done).turn + 0 <= e.turn + 0 then
      call('HSET', STATE, 'done', line)
    end
  end
end
