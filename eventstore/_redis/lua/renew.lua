-- Extends leases that still exist, and ages the log, which nobody may be writing to.
-- ARGV: lifetime, then lease ids
-- Returns some of the leases that have expired.
allow_when_full()
for i = 2, #ARGV do call("ZADD", LEASES, "XX", now + ARGV[1], ARGV[i]) end
pcall(tend_log)
return call("ZRANGEBYSCORE", LEASES, "-inf", now, "LIMIT", 0, 100)
