-- Keeps a sample for an hour, and one in every two minutes for a day.
-- ARGV: the sample's time, and the sample
-- Returns nothing.
local HOUR, SPARSE, MOST = 3600000, 120000, 730
local recent, day, at = ns .. "counts:hour", ns .. "counts:day", tonumber(ARGV[1])
allow_when_full()

local function keep(key, span)
  call("ZADD", key, at, ARGV[2])
  call("ZREMRANGEBYSCORE", key, "-inf", at - span - SPARSE)
  call("ZREMRANGEBYRANK", key, 0, -MOST - 1)
end

keep(recent, HOUR)
if call("ZCOUNT", day, at - at % SPARSE, at) == 0 then keep(day, 24 * HOUR) end
