-- What a client must know of a server before it trusts a grant.

local replicas, evicts, mode, last_save = -1, false, false, 0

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

  -- recognise.lua may go by a time of saving that is as old as the window, and that this start has set or followed,
  -- give or take rounding. Not so with a replica, which could take over and have the same.
  local saved = replicas == 0 and tonumber(redis.pcall('LASTSAVE'))
  if saved and time[1] - saved >= RESTART_WINDOW and time[1] - saved <= uptime + 2 then
    last_save = saved
  end
end

-- Every script answers: status, the caller's entry, run id, the survey (replicas -1: none), then details.
local function reply(status, e, ...)
  return {status, e and encode(e) or '', run_id or '', replicas, evicts or '', mode or '', last_save, ...}
end
