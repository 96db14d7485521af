-- Hands out a dead job whose hooks have yet to run. It is handed out again if nobody says that they have.
-- ARGV: the job whose hooks the caller has just run, or ""
-- Returns { id, record, error }, or nil.
local CLAIM_MS, MOST_CLAIMS = 60000, 3
allow_when_full()
call("ZREM", UNREPORTED, ARGV[1])
local id = call("ZRANGEBYSCORE", UNREPORTED, "-inf", now, "LIMIT", 0, 1)[1]
if not id then return false end
if not call("ZSCORE", DEAD, id) then
  call("ZREM", UNREPORTED, id)
  return false
end

local header, body = load(id)
-- The job or its hook may be what kills a process.
header.reports = (header.reports or 0) + 1
if header.reports < MOST_CLAIMS then call("ZADD", UNREPORTED, now + CLAIM_MS, id) else call("ZREM", UNREPORTED, id) end
save(id, header, body)
return { id, call("HGET", JOBS, id), call("HGET", ERRORS, id) or "{}" }
