-- A start sets LASTSAVE, which is far cheaper to ask for than INFO. So a server that still
-- gives the time from the caller's survey is past its restart window. A time of 0 means none.
do
  local _, _, known_run_id, known_save = unpack(ARGV)
  if known_save ~= '0' and redis.pcall('LASTSAVE') == known_save + 0 then
    run_id, uptime = known_run_id, math.huge
  end
end
