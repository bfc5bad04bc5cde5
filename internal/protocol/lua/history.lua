-- What happened to a lock: a capped list of lines, and a summary of its runs that lasts longer.
-- Failing to write either never fails a lock.

local function history_line(kind, number, entry, note)
  return format('3 %s %d %d ', kind, now, number) .. entry .. '\n' .. (note or '')
end

local function record(line)
  if type(redis.pcall('LPUSH', HISTORY, line)) == 'number' then
    redis.pcall('LTRIM', HISTORY, '0', '199') -- 100 runs, each with a start and an end
    redis.pcall('PEXPIRE', HISTORY, '604800000') -- a week
  end
end

-- Returns code, or if that is 0 the exit code of the entry's first step to fail. A step that has not said how it ended counts as terminated.
local function with_steps(code, entry)
  local terms = code == 0 and match(entry, '^[^{]*') or ''
  local failed = match(terms, ' failed=(%S+)')
  return failed and failed + 0 or find(terms, ' step=') and not find(terms, ' keeper=') and 143 or code
end

-- Records that a grant has reached 'start', 'end', 'lost' or 'undone'. alone says that nobody else holds the lock.
function record_run(kind, code, entry, note, alone)
  code = kind == 'end' and with_steps(code, entry) or code
  local line = history_line(kind, code, entry, note)
  record(line)

  local open, results = unpack(redis.pcall('HMGET', RUNS, 'open', 'results'))
  local function conclude(last, result)
    redis.pcall('HSET', RUNS, 'last', last, 'results', string.sub((results or '') .. result, -20))
  end
  if kind == 'start' then
    if open and alone then -- the run before this one never ended
      conclude(open, 'l')
    end
    redis.pcall('HSET', RUNS, 'open', line)
  elseif open and match(open, ' id=(%S+)') == match(entry, ' id=(%S+)') then
    redis.pcall('HDEL', RUNS, 'open')
  end
  if kind == 'end' and code == 0 then
    conclude(line, 's')
    redis.pcall('HSET', RUNS, 'success', line)
  elseif kind == 'end' or kind == 'lost' then
    conclude(line, kind == 'end' and 'f' or 'l')
  end
  redis.pcall('PEXPIRE', RUNS, match(entry, ' keep=(%d+)') or '604800000')
end
