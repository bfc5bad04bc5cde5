-- What happened to a lock: a capped list of lines, and a summary of its runs that lasts longer.
-- Failing to write either never fails a lock.
local function history()
  local module = {}

  function module.line(kind, number, entry, note)
    return string.format('3 %s %d %d ', kind, now, number) .. entry .. '\n' .. (note or '')
  end

  -- Adds a line to the list, and returns it.
  function module.record(...)
    local line = module.line(...)
    if type(redis.pcall('LPUSH', HISTORY, line)) == 'number' then
      redis.pcall('LTRIM', HISTORY, '0', '199') -- 100 runs, each with a start and an end
      redis.pcall('PEXPIRE', HISTORY, '604800000') -- a week
    end
    return line
  end

  -- Returns code, or if that is 0 the exit code of the entry's first step to fail. A step that has not said how it ended counts as terminated.
  function module.exit_code(code, entry)
    local terms = code == 0 and entry:match('^[^{]*') or ''
    local failed = terms:match(' failed=(%S+)')
    return failed and failed + 0 or terms:find(' step=') and not terms:find(' keeper=') and 143 or code
  end

  -- Records that a grant has reached 'start', 'end', 'lost' or 'undone'. alone says that nobody else holds the lock.
  function module.record_run(kind, code, entry, note, alone)
    code = kind == 'end' and module.exit_code(code, entry) or code
    local line = module.record(kind, code, entry, note)

    local open, results = unpack(redis.pcall('HMGET', RUNS, 'open', 'results'))
    local function conclude(last, result)
      redis.pcall('HSET', RUNS, 'last', last, 'results', string.sub((results or '') .. result, -20))
    end
    if kind == 'start' then
      if open and alone then -- the run before this one never ended
        conclude(open, 'l')
      end
      redis.pcall('HSET', RUNS, 'open', line)
    elseif open and open:match(' id=(%S+)') == entry:match(' id=(%S+)') then
      redis.pcall('HDEL', RUNS, 'open')
    end
    if kind == 'end' and code == 0 then
      conclude(line, 's')
      redis.pcall('HSET', RUNS, 'success', line)
    elseif kind == 'end' or kind == 'lost' then
      conclude(line, kind == 'end' and 'f' or 'l')
    end
    redis.pcall('PEXPIRE', RUNS, entry:match(' keep=(%d+)') or '604800000')
  end

  -- Records a call that ran nothing. Those between two runs fold into one count of each kind.
  function module.tally(kind, entry)
    local count = 1
    for _, line in ipairs(redis.pcall('LRANGE', HISTORY, '0', '1')) do
      local earlier, number = line:match('^%d (%a+) %d+ (%d+)')
      if earlier == kind then
        count = number + (line:match(' id=(%S+)') == entry:match(' id=(%S+)') and 0 or 1) -- a replay is no new call
        redis.pcall('LREM', HISTORY, '1', line)
      end
      if earlier ~= 'busy' and earlier ~= 'skipped' then
        break
      end
    end
    module.record(kind, count, entry)
  end

  return module
end
