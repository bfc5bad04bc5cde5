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

local run_id, identity, in_window
local replicas, evicts, mode = -1, false, false

-- A server that has just started may have forgotten holders, who now have a moment to reclaim.
local function starting()
  if not run_id then
    identity = info('server')
    run_id = field(identity, 'run_id:') or ''
    in_window = (field(identity, 'uptime_in_seconds:') or RESTART_WINDOW) + 0 < RESTART_WINDOW
  end
  return in_window
end

-- Counts the replicas, and notes the server's mode and any eviction policy that endangers locks.
-- A client that has just had these answers names the server that gave them.
local function survey(known_run_id)
  starting()
  if run_id == known_run_id then
    return
  end
  local replication, memory = info('replication'), info('memory')
  if field(replication, 'role:') == 'slave' then
    error('READONLY this server is a replica')
  end
  mode = field(identity, '_mode:')
  replicas = select(2, string.gsub(replication, 'state=online', ''))
  local policy = field(memory, 'maxmemory_policy:')
  evicts = field(memory, 'maxmemory:') ~= '0' and policy ~= 'noeviction' and policy
end

-- Every script answers: status, run id, the survey (replicas -1: none), the caller's entry, then details.
local function reply(status, e, ...)
  return {status, run_id or '', replicas, evicts or '', mode or '', e and encode(e) or '', ...}
end
