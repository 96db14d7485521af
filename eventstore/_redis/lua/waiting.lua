-- Counts the jobs that wait at gates, and changes nothing.
-- Returns { { { worker, parked in one queue } ... }, worker and number in line by turns, switch and value by turns }.
local parked = {}
for _, queue in ipairs(call("SMEMBERS", QUEUES)) do
  for _, gate in ipairs(call("SMEMBERS", GATES .. queue)) do
    parked[#parked + 1] = { gate, call("LLEN", parked_key(queue, gate)) }
  end
end
return { parked, call("HGETALL", IN_LINE), call("HGETALL", SWITCHES) }
