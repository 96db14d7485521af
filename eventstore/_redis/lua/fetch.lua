-- A worker's one round trip: acks finished jobs, promotes due ones, and takes more.
-- ARGV: lease, epoch, how many to take, whether to take a suspect ("0" no, "1" if there is one, "2" and
--   nothing else, "3" no, and do nothing at all if the lease has jobs),
--   JSON of queues, JSON of done ids, and JSON of held jobs that this process can read,
--   as { worker: ids }, and for the log, JSON of [id, microseconds] for each done job that had events,
--   then a done job's id and its result by turns
-- Returns nil if the lease is not this epoch's or it has done nothing, and otherwise
--   { ms until the next due job or rate, or -1; ms that the oldest suspect has waited, or -1;
--     ids; records; { { id, worker, "deferred" or "dropped", why } ... };
--     worker and how many of its offered ids are used up, by turns; the leased jobs that are to be stopped;
--     1 if the process is now among a partition's sleepers }
local PROMOTE_LIMIT = 500
local lease, want, idle = LEASE .. ARGV[1], tonumber(ARGV[3]), ARGV[4] == "1" or ARGV[4] == "2"
local queues, done = cjson.decode(ARGV[5]), cjson.decode(ARGV[6])

if call("HGET", EPOCHS, ARGV[1]) ~= ARGV[2] then return false end
-- This one was sent long ago, behind a wait. A job that has started since may be keeping the GIL.
if ARGV[4] == "3" and call("EXISTS", lease) == 1 then return false end
allow_when_full()
if partitions then
  call("HDEL", SLEEPERS, ARGV[1])
  to_wake = {}
end

if #done > 0 then
  local leased = {}
  for i, is_leased in ipairs(call("SMISMEMBER", lease, unpack(done))) do
    if is_leased == 1 then leased[#leased + 1] = done[i] end
  end
  if #leased > 0 then call("SREM", lease, unpack(leased)) end
  local results = {}
  for i = 9, #ARGV, 2 do results[ARGV[i]] = ARGV[i + 1] end
  finish(leased, "done", { timings = ARGV[8] ~= "[]" and ARGV[8], results = results })
end

local next_due = earliest_due()
if next_due and next_due <= now then
  local due = call("ZRANGEBYSCORE", SCHEDULED, "-inf", now, "LIMIT", 0, PROMOTE_LIMIT)
  local ready = {}
  for i, record in ipairs(call("HMGET", JOBS, unpack(due))) do
    gather(ready, due[i], (read_header(record)))
  end
  for queue, ids in pairs(ready) do push("RPUSH", queue, ids) end
  call("ZREM", SCHEDULED, unpack(due))
  next_due = earliest_due()
end
if not next_due then call("DEL", ALARM) end

local shared, keyed, to_stop = {}, {}, {}
if call("EXISTS", LANED, KEYED, CANCELLING, RESTORING) > 0 then
  -- Until a restore is over, any job here may be one that ended long ago.
  if call("EXISTS", RESTORING) == 1 then want, queues = 0, {} end
  -- The first release sees no lanes and no keys, so it takes their lists for empty and drops them from the indexes.
  local counts = call("HGETALL", LANED)
  for i = 1, #counts, 2 do
    local queue, limiter = string.match(counts[i], "^%a+:([^/]+)/?(.*)$")
    shared[counts[i]] = tonumber(counts[i + 1])
    call("SADD", QUEUES, queue)
    if limiter ~= "" then call("SADD", LIMITERS .. queue, limiter) end
  end
  for _, field in ipairs(call("HKEYS", KEYED)) do keyed[string.match(field, "^[^/]+")] = true end
  for queue in pairs(keyed) do call("SADD", QUEUES, queue) end
  for _, id in ipairs(call("SMEMBERS", CANCELLING)) do
    if call("SISMEMBER", lease, id) == 1 then to_stop[#to_stop + 1] = id end
  end
end

local busy = {}
if #queues > 0 then
  for i, has_jobs in ipairs(call("SMISMEMBER", QUEUES, unpack(queues))) do
    if has_jobs == 1 then busy[#busy + 1] = queues[i] end
  end
end

local ids, records, notices = {}, {}, {}
local detours = 400 -- How many jobs this call may still park, drop or bury.
local sorts = meta[3] and 0 or 1000 -- And how many it may still sort into lanes: see first_release.lua.

local function take(id, record)
  ids[#ids + 1], records[#records + 1] = id, record
end

-- A list entry with no record was not written by this library. It is kept, in the dead set.
local function bury_stray(queue, entry)
  local number = call("ZCARD", DEAD)
  while call("HEXISTS", JOBS, "garbage-" .. time[1] .. "-" .. number) == 1 do number = number + 1 end
  local id = "garbage-" .. time[1] .. "-" .. number
  local header = { q = queue, w = "(unreadable)", k = "garbage", t = now }
  save(id, header, entry)
  note_failure(id, '{"type":"UnreadableJob","message":"The queue held an entry that is no job."}', "")
  finish({ id }, "dead", { header = header })
end

local function park(command, limiter, id, header, queue)
  add_to(command, parked_list(queue, limiter.name), id, header)
  call("SADD", LIMITERS .. queue, limiter.name)
  if limiter.deferred_by then notices[#notices + 1] = { id, limiter.name, "deferred", limiter.deferred_by } end
end

-- Takes a job, or sends it where it must go first. `source` is "queue", "parked", "key", "suspects" or "held".
local function consider(queue, source, id, record, has_parked)
  if not record then
    detours = detours - 1
    return bury_stray(queue, id)
  end
  if not any_rules and not has_parked and not string.find(record, '+"', 1, true) then return take(id, record) end
  local header = read_header(record)
  local limiter = limiter_of(header.w)
  local of_key = limiter.per_key and limiter_of_key(limiter, "/" .. (header.lk or "none"))
  local is_next = source == "key" or source == "suspects"
  if early_end(header) then
    notices[#notices + 1] = { id, limiter.name, early_end(header), "" }
    finish({ id }, early_end(header), { header = header })
  -- One that was cut off in a FIFO is still ahead of the newer job, and may finish.
  elseif header.superseded and not (header.o and (header.s or header.l or header.i)) then
    finish({ id }, "deduplicated", { header = header, cause = header.superseded })
  elseif limiter.drop then
    notices[#notices + 1] = { id, limiter.name, "dropped", limiter.drop }
    finish({ id }, "dropped", { header = header, cause = limiter.drop })
  elseif source == "suspects" and limiter.room <= 0 then
    park("LPUSH", limiter, id, header, queue)
  elseif source ~= "parked" and (limiter.room <= 0 or has_parked and has_parked[limiter.name]) then
    park("RPUSH", limiter, id, header, queue)
  elseif of_key and (of_key.room <= 0 or not is_next and call("EXISTS", key_set(header)) == 1) then
    wait_at_key(id, header, of_key)
    keyed[header.q] = true
  else
    pass_limiter(of_key or limiter, id)
    if header.s and (source == "parked" or source == "key") then
      -- It keeps the slot while it waits for an idle process, or the jobs behind it would always get there first.
      call("ZADD", SUSPECTS .. queue, now, id)
    else
      if not header.e then unlock(id, header, true) end
      return take(id, record)
    end
  end
  detours = detours - 1
end

local function lease_taken(from)
  if #ids >= from then call("SADD", lease, unpack(ids, from)) end
end

-- `limiter` is given for a list of parked jobs.
local function serve(queue, list, limiter, has_parked)
  local count, laned = want - #ids, shared[list] or 0
  if shared[list] and (laned > 0 or call("LLEN", ns .. list) > math.min(count, limiter and limiter.room or count)) then
    local sorted = sort_into_lanes(list, sorts)
    laned, sorts = laned + sorted, sorts - sorted
    -- Parking a burst can wait until all that is behind it has been sorted.
    if sorted > 0 and sorts == 0 then detours = math.min(detours, 40) end
  end
  local quantum
  while #ids < want and detours > 0 and not (limiter and limiter.room <= 0) do
    local key, most = ns .. list, limiter and math.min(count, limiter.room) or count
    if laned > 0 then
      local lane, lanes = next_lane(list)
      quantum = quantum or math.ceil(most / math.max(lanes, 1))
      key, most = lane or key, math.min(quantum, most)
      -- Only something other than this library can have emptied the lanes without counting.
      if not lane then laned = left_lanes(list, laned) end
    end
    local candidates = call("LRANGE", key, "0", most - 1)
    if #candidates == 0 and laned <= 0 then return end
    local from, used = #ids + 1, 0
    for i, record in ipairs(#candidates > 0 and call("HMGET", JOBS, unpack(candidates)) or {}) do
      if #ids >= want or detours <= 0 then break end
      consider(queue, limiter and "parked" or "queue", candidates[i], record, has_parked)
      used = i
    end
    lease_taken(from)
    call("LTRIM", key, used, "-1")
    if laned > 0 then laned = left_lanes(list, used) end
    count = math.max(count, 100)
  end
end

-- Only the keys whose time has come are visited. Each gives one job, and then goes behind the others.
local function serve_keys(queue)
  while #ids < want and detours > 0 do
    local due = call("ZRANGEBYSCORE", REOPENS .. queue, "-inf", now, "LIMIT", 0, want - #ids)
    if #due == 0 then return end
    for _, name in ipairs(due) do
      local worker, key = string.match(name, "^(.*)(/.-)$")
      local limiter, set, from = limiter_of(worker), AT_KEY .. queue .. "/" .. name, #ids + 1
      local of_key = limiter.per_key and limiter_of_key(limiter, key) or { room = 1 }
      local id = of_key.room > 0 and call("ZRANGE", set, 0, 0)[1]
      if id then
        consider(queue, "key", id, call("HGET", JOBS, id))
        lease_taken(from)
        call("ZREM", set, id)
        count_in(KEYED, queue .. "/" .. worker, -1)
      else
        detours = detours - 1
      end
      if call("EXISTS", set) == 0 then
        call("ZREM", REOPENS .. queue, name)
      else
        call("ZADD", REOPENS .. queue, next_try(of_key, queue), name)
      end
    end
  end
end

local function oldest_suspect(queue)
  return call("ZRANGE", SUSPECTS .. queue, "0", "0", "WITHSCORES")
end

for _, queue in ipairs(busy) do
  local id = idle and want > 0 and oldest_suspect(queue)[1]
  while id and detours > 0 do
    give_up_reservation(id, queue)
    consider(queue, "suspects", id, call("HGET", JOBS, id))
    lease_taken(1)
    call("ZREM", SUSPECTS .. queue, id)
    if #ids > 0 then want = 0 end
    id = want > 0 and oldest_suspect(queue)[1]
  end
end

if ARGV[4] == "2" then want = 0 end

local offers_used = {}

local function serve_held()
  for worker, offered in pairs(cjson.decode(ARGV[7])) do
    local limiter, from, used = limiter_of(worker), #ids + 1, 0
    while used < #offered and #ids < want and detours > 0 and limiter.room > 0 do
      used = used + 1
      local record = unhold(worker, offered[used]) and call("HGET", JOBS, offered[used])
      if record then consider(read_header(record).q, "held", offered[used], record) end
    end
    lease_taken(from)
    offers_used[#offers_used + 1], offers_used[#offers_used + 2] = worker, used
  end
end

local held_first = math.floor(time[2] / 11) % 2 == 0
if held_first and ARGV[7] ~= "{}" then serve_held() end

-- Whether the queues from that one on need no look from a fetch that is full. Each still has its token, none has
-- a limiter or a suspect to time or jobs to sort into lanes, and no process sleeps.
local function can_wait(from)
  local tokens, others = {}, { SLEEPERS }
  for i = from, #busy do
    local queue = busy[i]
    if keyed[queue] then return false end
    if shared["queue:" .. queue] then others[#others + 1] = QUEUE .. queue end
    tokens[#tokens + 1], others[#others + 1], others[#others + 2] = WAKE .. queue, LIMITERS .. queue, SUSPECTS .. queue
  end
  return call("EXISTS", unpack(tokens)) == #tokens and call("EXISTS", unpack(others)) == 0
end

local suspect_wait, was_full = -1, false
for place, queue in ipairs(busy) do
  if #ids >= want and not was_full then
    was_full = true
    if can_wait(place) then break end
  end
  -- The queue, each list of parked jobs and the keys go first by turns, so no backlog holds up the others.
  local limited, has_parked = call("SMEMBERS", LIMITERS .. queue), nil
  for _, name in ipairs(limited) do
    has_parked = has_parked or {}
    has_parked[name] = true
  end
  local sources = #limited + (keyed[queue] and 2 or 1)
  for turn = 1, sources do
    local source = (turn + math.floor(time[2] / 7)) % sources
    local name = limited[source]
    if source > #limited then
      serve_keys(queue)
    else
      serve(queue, name and parked_list(queue, name) or "queue:" .. queue, name and limiter_of(name), has_parked)
    end
  end

  local runnable, waiting = call("LLEN", QUEUE .. queue) > 0, false
  if not runnable and shared["queue:" .. queue] then runnable = not forget_if_empty("queue:" .. queue) end
  for _, name in ipairs((any_rules or has_parked) and call("SMEMBERS", LIMITERS .. queue) or limited) do
    local limiter = limiter_of(name)
    if forget_if_empty(parked_list(queue, name)) then
      call("SREM", LIMITERS .. queue, name)
    else
      waiting, runnable = true, runnable or limiter.room > 0
      local reopens = limiter.room <= 0 and reopens_at(limiter)
      if reopens then next_due = math.min(next_due or reopens, reopens) end
    end
  end
  local key_due = keyed[queue] and tonumber(call("ZRANGE", REOPENS .. queue, 0, 0, "WITHSCORES")[2] or nil)
  if key_due then
    waiting, runnable = true, runnable or key_due <= now
    if key_due > now then next_due = math.min(next_due or key_due, key_due) end
  end
  local suspected_at = oldest_suspect(queue)[2]
  if suspected_at then suspect_wait = math.max(suspect_wait, now - suspected_at, 0) end

  if runnable then
    wake(queue)
  else
    call("DEL", WAKE .. queue)
    if to_wake then to_wake[queue] = nil end
    if not waiting and not suspected_at then call("SREM", QUEUES, queue) end
  end
end

if not held_first and ARGV[7] ~= "{}" then serve_held() end

-- A quiet organization's job may be among those that are still to be sorted, so the caller comes straight back.
if sorts == 0 and not meta[3] then next_due = now end

local sleeps = to_wake and #ids < tonumber(ARGV[3]) and ARGV[4] ~= "2" and not next(to_wake)
for queue in pairs(to_wake or {}) do wake_sleeper(ns, queue) end
if sleeps then call("HSET", SLEEPERS, ARGV[1], ARGV[5]) end

local due_in = next_due and math.max(next_due - now, 0) or -1
return { due_in, suspect_wait, ids, records, notices, offers_used, to_stop, sleeps and 1 or 0 }
