-- Removes messages from the keys of Dramatiq's own broker, once they are safe in ours.
-- ARGV: Dramatiq's key prefix, the claimant, "queued" | "unacked" | "dead", the queue, then message ids
-- Returns 1.
local prefix, claimant, kind, queue = unpack(ARGV, 1, 4)
allow_when_full()
call("HDEL", prefix .. queue .. ".msgs", unpack(ARGV, 5))
if kind == "dead" then
  call("ZREM", prefix .. queue, unpack(ARGV, 5))
else
  call("SREM", prefix .. "__acks__." .. claimant .. "." .. queue, unpack(ARGV, 5))
end
return 1
