-- Reads a worker's held jobs, oldest first, and changes nothing. A page ends between two milliseconds
-- that are both past, so its last time is a cursor that misses no job.
-- ARGV: worker, the time to start after, about how many
-- Returns { the last time, ids, records }, or nil when there are no more.
local key, after = HELD .. ARGV[1], "(" .. ARGV[2]
local found = call("ZRANGEBYSCORE", key, after, now - 1, "WITHSCORES", "LIMIT", 0, ARGV[3])
if #found == 0 then return false end
local ids = call("ZRANGEBYSCORE", key, after, found[#found], "LIMIT", 0, 2000)
return { tonumber(found[#found]), ids, call("HMGET", JOBS, unpack(ids)) }
