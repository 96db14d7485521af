-- Counts everything, and changes nothing.
-- Returns { now, scheduled, dead, the earliest due time or -1,
--           { { queue, ready, when its oldest job became ready, parked } ... },
--           { { lease, its description, running, expiry } ... } }.
local queues, processes = {}, {}
for i, queue in ipairs(call("SMEMBERS", QUEUES)) do
  local oldest = call("LINDEX", QUEUE .. queue, 0) or call("ZRANGE", SUSPECTS .. queue, 0, 0)[1]
  local header = oldest and load(oldest) or {}
  local ready_at = tonumber(header.r or header.t or now) or now
  local parked = 0
  for _, limiter in ipairs(call("SMEMBERS", LIMITERS .. queue)) do
    parked = parked + call("LLEN", parked_key(queue, limiter))
  end
  queues[i] = { queue, call("LLEN", QUEUE .. queue) + call("ZCARD", SUSPECTS .. queue), ready_at, parked }
end
local leases = call("ZRANGE", LEASES, 0, -1, "WITHSCORES")
for i = 1, #leases, 2 do
  local id = leases[i]
  processes[#processes + 1] = {
    id, call("HGET", PROCESSES, id) or "{}", call("SCARD", LEASE .. id), tonumber(leases[i + 1]),
  }
end
return { now, call("ZCARD", SCHEDULED), call("ZCARD", DEAD), earliest_due() or -1, queues, processes }
