-- What a job holds while others wait: a slot of its worker's gate, the head of its ordering key's
-- line, and its deduplication lock. Every way out of a job gives these up through this file.
local DEFAULT_LOCK_MS = 600000

local function parked_key(queue, gate)
  return PARKED .. queue .. "/" .. gate
end

local function free_slot(id, gate, queue)
  call("HDEL", SLOTS, id)
  call("SREM", HOLDERS .. gate, id)
  if call("SISMEMBER", GATES .. queue, gate) == 1 then signal(WAKE .. queue) end
end

-- Returns the gate whose slot the job had.
local function leave_gate(id, header)
  local gate = call("HGET", SLOTS, id)
  if gate then free_slot(id, gate, header.q) end
  return gate
end

local function count_in_line(worker, change)
  if call("HINCRBY", IN_LINE, worker, change) <= 0 then call("HDEL", IN_LINE, worker) end
end

-- Returns true if the job may go ahead: it has no ordering key, or is first in its line.
local function join_line(id, header)
  if not header.o or call("RPUSH", LINE .. header.o, id) == 1 then return true end
  count_in_line(header.w, 1)
  return false
end

local function leave_line(id, header)
  local line = header.o and LINE .. header.o
  if not line or call("LINDEX", line, 0) ~= id then return end
  call("LPOP", line)
  local next_id = call("LINDEX", line, 0)
  if not next_id then return end
  local next_header, body = load(next_id)
  count_in_line(next_header.w, -1)
  if (tonumber(next_header.r or 0) or 0) > now then
    schedule(next_id, next_header.r)
  else
    next_header.r = now
    save(next_id, next_header, body)
    push("RPUSH", next_header.q, { next_id })
  end
end

local function read_lock(header)
  return string.match(call("HGET", LOCKS, header.d) or "", "^(%d+) (.+)$")
end

local function lock(id, header, due)
  local expiry = header.f and now + header.f or due + DEFAULT_LOCK_MS
  call("HSET", LOCKS, header.d, string.format("%.0f", expiry) .. " " .. id)
end

-- A lock that has `lapsed` still names its key's latest job, so that a newer one can replace its retry.
local function unlock(id, header, lapsed)
  if not header.d then return end
  local _, owner = read_lock(header)
  if owner ~= id then return end
  if lapsed then call("HSET", LOCKS, header.d, "0 " .. id) else call("HDEL", LOCKS, header.d) end
end
