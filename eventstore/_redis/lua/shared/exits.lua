-- The ways out of a job: done or dropped, dead, held, or back to its queue.

-- Removes every trace of jobs that are in no queue or sorted set.
local function forget(ids)
  local gates = call("HMGET", SLOTS, unpack(ids))
  for i, record in ipairs(call("HMGET", JOBS, unpack(ids))) do
    -- Most jobs hold nothing but their record, and a search for the fields costs less than decoding.
    local head = record and string.sub(record, 1, string.find(record, "\n", 1, true) or 0) or ""
    if gates[i] or string.find(head, '"o"', 1, true) or string.find(head, '"d"', 1, true) then
      local header = read_header(record)
      drop_payload(header)
      if gates[i] then free_slot(ids[i], gates[i], header.q) end
      unlock(ids[i], header)
      leave_line(ids[i], header)
    else
      local at = string.find(head, '"p"', 1, true)
      if at then drop_payload({ p = string.match(head, '^"p":"([%w.-]+)"', at) or read_header(record).p }) end
    end
  end
  call("HDEL", JOBS, unpack(ids))
  if call("HDEL", ERRORS, unpack(ids)) > 0 then
    call("HDEL", TRACEBACKS, unpack(ids))
    call("ZREM", UNREPORTED, unpack(ids))
  end
end

-- Every death passes here, once its error is stored. It is `reported` if its hooks have run.
local function bury(id, header, reported)
  call("ZADD", DEAD, now, id)
  leave_gate(id, header)
  unlock(id, header)
  leave_line(id, header)
  note(id, header, "dead", call("HGET", ERRORS, id))
  redis.pcall("HINCRBY", COUNTS, "died", 1)
  if not reported then call("ZADD", UNREPORTED, now, id) end
end

-- It keeps its ordering key, so later jobs with that key wait for it.
local function hold(id, header)
  leave_gate(id, header)
  call("ZADD", HELD .. header.w, now, id)
  call("SADD", HOLDING, header.w)
end

-- Where a job goes after an attempt that did not finish it. One that `is_new` has yet to join its line.
local function set_aside(id, header, state, delay, is_new, reported)
  header.s = nil
  if state == "retry" then
    header.r = now + delay
    leave_gate(id, header)
    if not is_new or join_line(id, header) then schedule(id, header.r) end
  elseif state == "held" then
    hold(id, header)
  else
    bury(id, header, reported)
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
local function put_back(id, header)
  local gate = leave_gate(id, header) or header.w
  if header.s then
    -- One that others wait behind goes first.
    call("ZADD", SUSPECTS .. header.q, header.o and now - 1 or now, id)
    announce(header.q)
  elseif call("LPUSHX", parked_key(header.q, gate), id) > 0 then
    announce(header.q)
    return true
  else
    push("LPUSH", header.q, { id })
  end
end
