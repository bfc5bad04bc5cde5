-- What the server says of itself. Where INFO is denied, all of it is unknown.

-- Uptime comes in whole seconds, so the window lasts two to three.
local RESTART_WINDOW = 3

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

local function field(text, label)
  local _, last = find(text, label, 1, true)
  return last and match(text, '^[%w-]+', last + 1)
end

local identity

-- A server that has just started may have forgotten holders, who now have a moment to reclaim.
local function starting()
  if not run_id then
    identity = info('server')
    run_id = field(identity, 'run_id:') or ''
    uptime = (field(identity, 'uptime_in_seconds:') or RESTART_WINDOW) + 0
  end
  return uptime < RESTART_WINDOW
end
