-- The history is a capped list, newest first. Failing to write it never fails a lock.

-- A run takes two lines, its start and its end, so this keeps 100 events.
local LAST_LINE, WEEK = 199, 7 * 24 * 3600 * 1000

local function record(kind, number, e, note)
  local line = format('1 %s %d %d ', kind, now, number) .. (e and encode(e) or '') .. '\n' .. (note or '')
  if type(redis.pcall('LPUSH', HISTORY, line)) == 'number' then
    redis.pcall('LTRIM', HISTORY, 0, LAST_LINE)
    redis.pcall('PEXPIRE', HISTORY, WEEK)
  end
end

-- Calls that ran nothing fold into one count of each kind between two runs.
local function tally(kind, e)
  if not has(e, RECORDED) then
    return
  end
  local count = 1
  for _, line in ipairs(redis.pcall('LRANGE', HISTORY, 0, 1)) do
    local earlier, number = match(line, '^1 (%a+) %d+ (%d+)')
    if earlier == kind then
      count = count + number
      redis.pcall('LREM', HISTORY, 1, line)
    end
    if earlier ~= 'busy' and earlier ~= 'skipped' then
      break
    end
  end
  record(kind, count, e)
end
