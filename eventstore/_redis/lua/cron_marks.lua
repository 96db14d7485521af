-- Reads the time up to which each cron worker's ticks are dealt with. A new schedule starts from now.
-- ARGV: a worker's name and its schedule, by turns
-- Returns { now, { its mark, since when its schedule is watched, 1 if an earlier release made the mark } ... }.
local UNWATCHED_MS = 10000
allow_when_full()

-- Two schedules are watched side by side in a rolling deploy. One that has given way is forgotten, so that it
-- starts from now if a rollback brings it back. The last one is kept, to catch up after an outage.
local function watch(worker, schedule, mark)
  local field = worker .. "\tschedules"
  local stored = call("HGET", CRON, field)
  local schedules, latest = stored and cjson.decode(stored) or { [schedule] = { since = now, seen = now, found = mark } }, 0
  for _, each in pairs(schedules) do latest = math.max(latest, each.seen) end
  for name, each in pairs(schedules) do
    if each.seen < latest and each.seen < now - UNWATCHED_MS then schedules[name] = nil end
  end
  local own = schedules[schedule] or { since = now }
  own.seen, schedules[schedule] = now, own
  call("HSET", CRON, field, cjson.encode(schedules))
  return { mark, own.since, own.found == mark and 1 or 0 }
end

local reply = { now }
for i = 1, #ARGV, 2 do
  call("HSETNX", CRON, ARGV[i], string.format("%.0f", now))
  reply[#reply + 1] = watch(ARGV[i], ARGV[i + 1], tonumber(call("HGET", CRON, ARGV[i])))
end
return reply
