-- Counts the jobs that wait at limiters, and changes nothing.
-- Returns { { { worker, parked in one queue } ... }, worker and number behind in FIFOs by turns,
--   switch and value by turns }.
local parked = {}
for _, queue in ipairs(call("SMEMBERS", QUEUES)) do
  for _, limiter in ipairs(call("SMEMBERS", LIMITERS .. queue)) do
    parked[#parked + 1] = { limiter, call("LLEN", parked_key(queue, limiter)) }
  end
end
return { parked, call("HGETALL", BEHIND), call("HGETALL", SWITCHES) }
