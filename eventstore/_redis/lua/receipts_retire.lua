-- Keeps the receipts of deleted outbox rows only for a moment more.
-- ARGV: that moment in milliseconds, then row ids. Returns nothing.
allow_when_full()
local entries = {}
for i = 2, #ARGV do
  entries[#entries + 1] = now
  entries[#entries + 1] = ARGV[i]
end
local stale = math.min(call("ZCOUNT", RELAYED, "-inf", now - ARGV[1]), 2000)
if stale > 0 then call("ZREMRANGEBYRANK", RELAYED, 0, stale - 1) end
call("ZADD", RELAYED, unpack(entries))
call("PEXPIRE", RELAYED, ARGV[1])
call("ZREM", RECEIPTS, unpack(ARGV, 2))
