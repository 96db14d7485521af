-- Reads the time up to which each cron worker's ticks are dealt with. A new schedule starts from now.
-- ARGV: a worker's name and its schedule, by turns
-- Returns { now, each one's mark ... }.
local UNWATCHED_MS = 10000
allow_when_full()

-- Two schedules are watched side by side in a rolling deploy. One that has given way is forgotten, so that it
-- starts from now if a rollback brings it back. The last one is kept, to catch up after an outage.
local function watched_since(worker, schedule)
  local field = worker .. "\tschedules"
  local stored = call("HGET", CRON, field)
  local schedules, latest = stored and cjson.decode(stored) or { [schedule] = { since = 0, seen = now } }, 0
  for _, each in pairs(schedules) do latest = math.max(latest, each.seen) end
  for name, each in pairs(schedules) do
    if each.seen < latest and each.seen < now - UNWATCHED_MS then schedules[name] = nil end
  end
  schedules[schedule] = { since = schedules[schedule] and schedules[schedule].since or now, seen = now }
  call("HSET", CRON, field, cjson.encode(schedules))
  return schedules[schedule].since
end

local reply = { now }
for i = 1, #ARGV, 2 do
  call("HSETNX", CRON, ARGV[i], string.format("%.0f", now))
  reply[#reply + 1] = math.max(tonumber(call("HGET", CRON, ARGV[i])), watched_since(ARGV[i], ARGV[i + 1]))
end
return reply
