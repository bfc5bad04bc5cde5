local time = call('TIME')
local micros = time[1] * 1e6 + time[2]
local now = math.floor(micros / 1000)

-- Of the server, once recognise.lua or server.lua has found out.
local run_id, uptime
