-- Drops some of the receipts that a relay left behind, by stopping just after it deleted their rows.
-- ARGV: their least age in milliseconds. Returns nothing.
local stale = math.min(call("ZCOUNT", RECEIPTS, "-inf", now - ARGV[1]), 2000)
if stale > 0 then call("ZREMRANGEBYRANK", RECEIPTS, 0, stale - 1) end
