-- Reads samples, and changes nothing.
-- ARGV: how many ms to go back
-- Returns { now, the sparse samples from before the recent ones, the recent ones }.
local since = now - ARGV[1]
local recent = call("ZRANGEBYSCORE", ns .. "counts:hour", since, now)
local first = call("ZRANGE", ns .. "counts:hour", 0, 0, "WITHSCORES")[2]
return { now, call("ZRANGEBYSCORE", ns .. "counts:day", since, first and "(" .. first or now), recent }
