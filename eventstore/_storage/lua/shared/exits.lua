-- The ways out of a job: done or dropped, dead, held, or back to its queue.

-- Removes every trace of jobs that are in no queue or sorted set.
local function forget(ids)
  local gates = call("HMGET", SLOTS, unpack(ids))
  for i, record in ipairs(call("HMGET", JOBS, unpack(ids))) do
    -- Most jobs hold nothing but their record, and a search for the fields costs less than decoding.
    local head = record and string.sub(record, 1, string.find(record, "\n", 1, true) or 0) or ""
    if gates[i] or string.find(head, '"o"', 1, true) or string.find(head, '"d"', 1, true) then
      local ticket = read_ticket(record)
      drop_payload(ticket)
      if gates[i] then free_slot(ids[i], gates[i], ticket.q) end
      unlock(ids[i], ticket)
      leave_line(ids[i], ticket)
    else
      local at = string.find(head, '"p"', 1, true)
      if at then drop_payload({ p = string.match(head, '^"p":"([%w.-]+)"', at) or read_ticket(record).p }) end
    end
  end
  call("HDEL", JOBS, unpack(ids))
  if call("HDEL", ERRORS, unpack(ids)) > 0 then
    call("HDEL", TRACEBACKS, unpack(ids))
    call("ZREM", UNREPORTED, unpack(ids))
  end
end

-- Every death passes here, once its error is stored. It is `reported` if its hooks have run.
local function bury(id, ticket, reported)
  call("ZADD", DEAD, now, id)
  leave_gate(id, ticket)
  unlock(id, ticket)
  leave_line(id, ticket)
  note(id, ticket, "dead", call("HGET", ERRORS, id))
  redis.pcall("HINCRBY", COUNTS, "died", 1)
  if not reported then call("ZADD", UNREPORTED, now, id) end
end

-- It keeps its ordering key, so later jobs with that key wait for it.
local function hold(id, ticket)
  leave_gate(id, ticket)
  call("ZADD", HELD .. ticket.w, now, id)
  call("SADD", HOLDING, ticket.w)
end

-- Where a job goes after an attempt that did not finish it. One that `is_new` has yet to join its line.
local function set_aside(id, ticket, state, delay, is_new, reported)
  ticket.s = nil
  if state == "retry" then
    ticket.r = now + delay
    leave_gate(id, ticket)
    if not is_new or join_line(id, ticket) then schedule(id, ticket.r) end
  elseif state == "held" then
    hold(id, ticket)
  else
    bury(id, ticket, reported)
  end
end

-- Returns whether the job was held.
local function unhold(worker, id)
  if call("ZREM", HELD .. worker, id) == 0 then return false end
  if call("EXISTS", HELD .. worker) == 0 then call("SREM", HOLDING, worker) end
  return true
end

-- Puts a job that was taken, and did not finish, ahead of those that wait. It keeps its ordering key.
-- Returns true if they wait at its worker's gate, so that it is parked too.
local function put_back(id, ticket)
  local gate = leave_gate(id, ticket) or ticket.w
  if ticket.s then
    -- One that others wait behind goes first.
    call("ZADD", SUSPECTS .. ticket.q, ticket.o and now - 1 or now, id)
    announce(ticket.q)
  elseif call("LPUSHX", parked_key(ticket.q, gate), id) > 0 then
    announce(ticket.q)
    return true
  else
    push("LPUSH", ticket.q, { id })
  end
end
