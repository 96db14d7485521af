-- Sends jobs that have been held too long to the dead set, and says who still has held jobs.
-- ARGV: the longest hold
-- Returns { { { worker, when its newest job was held } ... }, the ids that died }.
local budget, workers, buried = 400, {}, {}
allow_when_full()
for _, worker in ipairs(call("SMEMBERS", HOLDING)) do
  local expired = budget > 0 and call("ZRANGEBYSCORE", HELD .. worker, "-inf", now - ARGV[1], "LIMIT", 0, budget)
  for _, id in ipairs(expired or {}) do
    unhold(worker, id)
    finish({ id }, "dead", {})
    buried[#buried + 1], budget = id, budget - 1
  end
  local newest = call("ZRANGE", HELD .. worker, -1, -1, "WITHSCORES")[2]
  if newest then workers[#workers + 1] = { worker, tonumber(newest) } end
end
return { workers, buried }
