-- The arguments of release.lua and its shortcut. A caller leaves out the last five if its work has simply succeeded.
--
-- id names the call that acquired; a stand-in for a dead holder has none. A step gives its own in step.
-- kind: 'end' or 'lost' with an exit code; 'undone' or 'busy' for a call that never began its work. why explains a loss.
-- fence is that of the caller's grant, or 0, and last_fence the highest that its client has given out by itself.
local _, token, id, shortcut, receipt_ms, fence, kind, code, started, last_fence, step, why = unpack(ARGV)
code, started, last_fence, step, why = (code or 0) + 0, started ~= '0', (last_fence or fence) + 0, step or '', why or ''
