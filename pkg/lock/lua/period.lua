-- The once-per marker: when the latest run was due, and enough to take that back.

local once = {due = 0, period = 0, previous = 0, fence = 0}

local function too_early(e)
  return e.period > 0 and now < once.due + e.period * 0.9
end

local function save_period()
  call('HSET', STATE, 'once', format('%d %d %d %d', once.due, once.period, once.previous, once.fence))
end

-- Counting from when a run was due, not from its start, keeps a schedule from creeping.
local function use_period(e)
  if e.period > 0 and once.fence < e.fence then
    local due = once.due + e.period
    if e.since > due + e.period / 10 then
      due = e.since
    end
    once = {due = due, period = e.period, previous = once.due, fence = e.fence}
    save_period()
  end
end

local function refund_period(e)
  if once.fence == e.fence then
    once.due, once.fence = once.previous, 0
    save_period()
  end
end

-- For a holder whose job failed or was never heard of again. One that has not
-- confirmed its hand-over cannot have started.
local function run_failed(e)
  if has(e, RETRY_FAILED) or e.status == 'granted' then
    refund_period(e)
  end
end
