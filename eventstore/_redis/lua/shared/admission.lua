-- Heads fetch.lua and hand_back.lua: whether a worker's gate lets a job through just now. The rules are
-- those of the calling process (ARGV[1] is its lease), under whatever an operator has switched.
local RULES_OF_PROCESS = RULES .. ARGV[1]
local any_rules = call("EXISTS", RULES_OF_PROCESS, SWITCHES) > 0
local known_gates = {}

local function limit_concurrency(gate, limit)
  gate.limited = true
  for _, name in ipairs(gate.names) do limit = limit - call("SCARD", HOLDERS .. name) end
  gate.room = math.min(gate.room, math.max(limit, 0))
end

-- A sliding window over the times at which jobs were let through, so no window of any phase exceeds it.
local function limit_rate(gate, count, period)
  local starts = STARTS .. gate.name
  local recent = call("ZCOUNT", starts, now - period + 1, "+inf")
  local stale = math.min(call("ZCARD", starts) - recent, 1000)
  if stale > 0 then call("ZREMRANGEBYRANK", starts, 0, stale - 1) end
  for i = 2, #gate.names do recent = recent + call("ZCOUNT", STARTS .. gate.names[i], now - period + 1, "+inf") end
  gate.limited, gate.count, gate.period = true, count, period
  gate.room = math.min(gate.room, math.max(count - recent, 0))
end

-- A renamed worker obeys what was switched under an earlier name.
local function switches_of(gate)
  local switch = {}
  for _, name in ipairs(gate.names) do
    local set = call("HMGET", SWITCHES, "state:" .. name, "limit:" .. name, "rate:" .. name)
    for i = 1, 3 do switch[i] = switch[i] or set[i] end
  end
  return switch
end

-- Returns { name, names, room, and perhaps drop, deferred_by, limited, count, period }.
local function gate_of(worker)
  if known_gates[worker] then return known_gates[worker] end
  local rules = cjson.decode(call("HGET", RULES_OF_PROCESS, worker) or "{}")
  local name = rules.name or worker
  local gate = known_gates[name]
  if not gate then
    gate = { name = name, names = { name, unpack(rules.also or {}) }, room = math.huge }
    local switch = switches_of(gate)
    local limit = tonumber(switch[2] or rules.limit or 0)
    local rate = switch[3] and cjson.decode(switch[3]) or rules.rate
    if switch[1] == "drop" or rules.retired then
      gate.drop = rules.retired and "retired" or "switch"
    elseif switch[1] == "defer" or rules.deferred_by then
      gate.room, gate.deferred_by = 0, switch[1] and "switch" or rules.deferred_by
    else
      if limit > 0 then limit_concurrency(gate, limit) end
      if rate and rate[1] > 0 then limit_rate(gate, rate[1], rate[2]) end
    end
  end
  known_gates[worker], known_gates[name] = gate, gate
  return gate
end

local function pass_gate(gate, id)
  if not gate.limited then return end
  gate.room = gate.room - 1
  call("HSET", SLOTS, id, gate.name)
  call("SADD", HOLDERS .. gate.name, id)
  -- Only the start that goes with its present slot goes by the job's id, so that it can be taken back.
  local starts = STARTS .. gate.name
  local earlier = call("ZSCORE", starts, id)
  if earlier then
    call("ZADD", starts, earlier, id .. " " .. earlier .. " " .. time[2])
    call("ZREM", starts, id)
  end
  if gate.period then
    call("ZADD", starts, now, id)
    call("PEXPIRE", starts, gate.period + 1000)
  end
end

-- A suspect may have kept a slot and a start while it waited. It gives them up when its turn comes, and
-- meets the gate as it is now: the start must count from this moment, and the limit may have changed.
local function give_up_reservation(id, queue)
  local name = call("HGET", SLOTS, id)
  if not name then return end
  free_slot(id, name, queue)
  call("ZREM", STARTS .. name, id)
  known_gates = {}
end

-- When a rate that is used up next lets a job through.
local function reopens_at(gate)
  local start = gate.period and call("ZRANGE", STARTS .. gate.name, -gate.count, -gate.count, "WITHSCORES")[2]
  return start and start + gate.period > now and start + gate.period
end
