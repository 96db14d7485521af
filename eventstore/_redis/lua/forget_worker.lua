-- Removes what is kept about workers beside their jobs: cron marks, switches and a rate's history.
-- ARGV: worker names
-- Returns 1.
allow_when_full()
for _, worker in ipairs(ARGV) do
  call("HDEL", CRON, worker, worker .. "\tschedules")
  call("HDEL", SWITCHES, "state:" .. worker, "limit:" .. worker, "rate:" .. worker)
  call("UNLINK", STARTS .. worker)
end
return 1
