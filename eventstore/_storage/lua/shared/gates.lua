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
local function leave_gate(id, ticket)
  local gate = call("HGET", SLOTS, id)
  if gate then free_slot(id, gate, ticket.q) end
  return gate
end

local function count_in_line(worker, change)
  if call("HINCRBY", IN_LINE, worker, change) <= 0 then call("HDEL", IN_LINE, worker) end
end

-- Returns true if the job may go ahead: it has no ordering key, or is first in its line.
local function join_line(id, ticket)
  if not ticket.o or call("RPUSH", LINE .. ticket.o, id) == 1 then return true end
  count_in_line(ticket.w, 1)
  return false
end

local function leave_line(id, ticket)
  local line = ticket.o and LINE .. ticket.o
  if not line or call("LINDEX", line, 0) ~= id then return end
  call("LPOP", line)
  local next_id = call("LINDEX", line, 0)
  if not next_id then return end
  local next_ticket, body = load(next_id)
  count_in_line(next_ticket.w, -1)
  if (tonumber(next_ticket.r or 0) or 0) > now then
    schedule(next_id, next_ticket.r)
  else
    next_ticket.r = now
    save(next_id, next_ticket, body)
    push("RPUSH", next_ticket.q, { next_id })
  end
end

local function read_lock(ticket)
  return string.match(call("HGET", LOCKS, ticket.d) or "", "^(%d+) (.+)$")
end

local function lock_owner(ticket)
  local expiry, owner = read_lock(ticket)
  return owner and tonumber(expiry) > now and owner
end

local function lock(id, ticket, due)
  local expiry = ticket.f and now + ticket.f or due + DEFAULT_LOCK_MS
  call("HSET", LOCKS, ticket.d, string.format("%.0f", expiry) .. " " .. id)
end

local function unlock(id, ticket)
  if not ticket.d then return end
  local _, owner = read_lock(ticket)
  if owner == id then call("HDEL", LOCKS, ticket.d) end
end
