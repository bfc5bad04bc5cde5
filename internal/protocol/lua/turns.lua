-- A turn is something that must happen once. The caller names it, by a key (once) or by its time (turn, turn_end, zone).
--
-- A turn that is under way is found among the holders. For the others the state has history lines:
-- 'turn' for how the latest one ended, 'done' for the latest time that is used up, and 'k:KEY' for each key that is.

-- Has the state last for as long as e's turn must be remembered.
local function keep_turn(e)
  lock.turns = math.max(lock.turns, now + e.keep)
end

local function turns()
  local module = {}
  local MAX_KEYS = 100

  -- Returns the entry in a history line, whether its run succeeded, and the line's kind.
  local function run_in(line)
    local kind, code, entry = line:match('^3 (%a+) %d+ (%S+) ([^\n]*)')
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
  function module.taken(e)
    if e.again then
      return nil
    elseif e.once then
      return redis.call('HGET', STATE, 'k:' .. e.once) or nil
    end
    local line = redis.call('HGET', STATE, 'done')
    if not line then
      local due, period = format1().period_marker()
      return due > 0 and (now < due + period * 0.9 or e.turn + 0 <= due) and '' or nil
    end
    local run, succeeded, kind = run_in(line)
    -- A grant that lapses counts as a run. But if its call is still asking, it never heard of that grant.
    local unstarted = kind == 'undone' or kind == 'lost' and run.id == e.id
    local retries = (unstarted or e.retry and not succeeded) and covers(e, run)
    return covers(run, e) and not retries and line or nil
  end

  -- Returns a history line for the holder that is at work on e's turn, if there is one.
  function module.under_way(e)
    for _, other in ipairs(not e.again and lock.holders > 0 and holders() or {}) do
      if covers(other, e) then
        return history().line('start', 0, encode(other))
      end
    end
  end

  -- Gives back the turn that a lapsed grant has used up, now that its call says that it never started.
  function module.give_back(id)
    local rest = string.match(redis.call('HGET', STATE, 'done') or '', '^3 lost (.*)')
    if rest and rest:match(' id=(%S+)') == id then
      redis.call('HSET', STATE, 'done', '3 undone ' .. rest)
    end
  end

  local function remember_key(key, line)
    redis.call('HSET', STATE, 'k:' .. key, line)
    local count, oldest, oldest_fence = 0, nil, math.huge
    for other, text in pairs(fields('k:')) do
      local fence = text:match('^3 %a+ %d+ %S+ %a+ %d+ %d+ %d+ (%d+)') + 0
      count = count + 1
      if fence < oldest_fence then
        oldest, oldest_fence = other, fence
      end
    end
    if count > MAX_KEYS then
      redis.call('HDEL', STATE, 'k:' .. oldest)
    end
  end

  -- Notes how a holder's work has ended. Its turn is used up, unless the work never started or is to be retried.
  function module.finish(e, kind, code, started)
    code = e.detached and history().exit_code(code, e.terms) or code
    local used = started and (kind == 'end' and code == 0 or not e.retry)
    if e.old_terms and not used then
      local _, period, previous, fence = format1().period_marker()
      if fence == e.fence then
        redis.call('HSET', STATE, 'once', string.format('%d %d %d 0', previous, period, previous))
      end
    end
    if not started or not e.has_turn then
      return
    end
    keep_turn(e)
    local line = history().line(kind, code, encode(e))
    redis.call('HSET', STATE, 'turn', line)
    if used and e.once then
      remember_key(e.once, line)
    elseif used then
      local done = redis.call('HGET', STATE, 'done')
      if not done or run_in(done).turn + 0 <= e.turn + 0 then
        redis.call('HSET', STATE, 'done', line)
      end
    end
  end

  return module
end

-- Most holders have no turn, and end without the module. One in format 1 may have a period marker.
local function end_turn(e, ...)
  if e.has_turn or e.old_terms then
    turns().finish(e, ...)
  end
end
