-- Counts held jobs, and changes nothing.
-- Returns { { worker, how many, ms that the oldest has been held, the errors of the oldest and newest few } ... }.
local counts = {}
for i, worker in ipairs(call("SMEMBERS", HOLDING)) do
  local key = HELD .. worker
  local sample = call("ZRANGE", key, 0, 9)
  for _, id in ipairs(call("ZRANGE", key, -10, -1)) do sample[#sample + 1] = id end
  local oldest = call("ZRANGE", key, 0, 0, "WITHSCORES")[2]
  counts[i] = { worker, call("ZCARD", key), now - oldest, call("HMGET", ERRORS, unpack(sample)) }
end
return counts
