-- Heads the chores' scripts: taking a job out of any place, and putting it into any.
local function sorted_set_of(place, header)
  return ({ dead = DEAD, scheduled = SCHEDULED, held = HELD .. header.w, suspect = SUSPECTS .. header.q })[place]
end

-- A fetch does this for a queue that it serves, but nobody may serve this one.
local function tidy(queue)
  if call("EXISTS", QUEUE .. queue, GATES .. queue, SUSPECTS .. queue) == 0 then
    call("SREM", QUEUES, queue)
    call("DEL", WAKE .. queue)
  end
end

-- For a job in a sorted set. Returns whether it was there.
local function take_out(id, header, place)
  if place == "held" then return unhold(header.w, id) end
  if call("ZREM", sorted_set_of(place, header), id) == 0 then return false end
  if place == "suspect" then tidy(header.q) end
  if place == "scheduled" and call("EXISTS", SCHEDULED) == 0 then call("DEL", ALARM) end
  return true
end

-- `detail` is a parked job's gate, or the score in a sorted set.
local function put_in(id, header, place, detail)
  if place == "ready" then
    push("RPUSH", header.q, { id })
  elseif place == "parked" then
    call("RPUSH", parked_key(header.q, detail), id)
    call("SADD", GATES .. header.q, detail)
    announce(header.q)
  elseif place == "held" then
    hold(id, header) -- As of now, or processes that have already looked past its time would miss it.
  elseif place == "scheduled" then
    schedule(id, detail)
  else
    call("ZADD", sorted_set_of(place, header), detail, id)
    if place == "suspect" then announce(header.q) end
  end
end

-- A job on its way to another shard waits among the scheduled ones. So no worker here starts it, and it
-- comes back by itself if the chore dies. The list `moving` keeps the order, and where each job was.
local RESERVED_MS, MOVING_MS = 60000, 3600000

local function reserve(moving, id, header, place, detail)
  if place ~= "dead" then
    leave_gate(id, header)
    call("ZADD", SCHEDULED, math.max(now + RESERVED_MS, tonumber(header.r or 0) or 0), id)
  end
  call("RPUSH", moving, cjson.encode({ id, place, detail or 0 }))
  call("PEXPIRE", moving, MOVING_MS)
end

-- What a chore does with a job that it has taken out. `chore` has `choice`, and `to` (a queue on this
-- server), `moving` (for another server), or neither (to remove the job).
local function dispose(chore, id, record, place, detail)
  local header, start = read_header(record)
  if chore.moving then return reserve(ns .. chore.moving, id, header, place, detail) end
  if not chore.to then
    note(id, header, "dropped", "removed")
    return forget({ id })
  end
  header.q = chore.to
  save(id, header, string.sub(record, start))
  if place ~= "line" and place ~= "running" then put_in(id, header, place, detail) end
end

-- Removes jobs from the end of a line, but never its first. Returns how many.
local function shorten_line(header, choice, most)
  local line, removed = LINE .. header.o, 0
  while removed < most and call("LLEN", line) > 1 do
    local id = call("LINDEX", line, -1)
    local last = load(id)
    if not is_chosen(choice, last) then break end
    call("RPOP", line)
    count_in_line(last.w, -1)
    note(id, last, "dropped", "removed")
    forget({ id })
    removed = removed + 1
  end
  return removed
end
