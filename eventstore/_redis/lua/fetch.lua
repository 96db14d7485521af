-- A worker's one round trip: acks finished jobs, promotes due ones, and takes more.
-- ARGV: lease, epoch, how many to take, whether to take a suspect ("0" no, "1" if there is one, "2" and
--   nothing else), JSON of queues, JSON of done ids, and JSON of held jobs that this process can read,
--   as { worker: ids }, and for the log, JSON of [id, microseconds] for each done job that had events
-- Returns nil if the lease is not this epoch's, and otherwise
--   { ms until the next due job or rate, or -1; ms that the oldest suspect has waited, or -1;
--     ids; records; { { id, worker, "deferred" or "dropped", why } ... };
--     worker and how many of its offered ids are used up, by turns }
local PROMOTE_LIMIT = 500
local lease, want, idle = LEASE .. ARGV[1], tonumber(ARGV[3]), ARGV[4] ~= "0"
local queues, done = cjson.decode(ARGV[5]), cjson.decode(ARGV[6])

if call("HGET", EPOCHS, ARGV[1]) ~= ARGV[2] then return false end
allow_when_full()

if #done > 0 then
  local leased = {}
  for i, is_leased in ipairs(call("SMISMEMBER", lease, unpack(done))) do
    if is_leased == 1 then leased[#leased + 1] = done[i] end
  end
  if #leased > 0 then call("SREM", lease, unpack(leased)) end
  finish(leased, "done", { timings = ARGV[8] ~= "[]" and ARGV[8] })
end

local next_due = earliest_due()
if next_due and next_due <= now then
  local due = call("ZRANGEBYSCORE", SCHEDULED, "-inf", now, "LIMIT", 0, PROMOTE_LIMIT)
  local ready = {}
  for i, record in ipairs(call("HMGET", JOBS, unpack(due))) do
    append(ready, read_header(record).q, due[i])
  end
  for queue, ids in pairs(ready) do push("RPUSH", queue, ids) end
  call("ZREM", SCHEDULED, unpack(due))
  next_due = earliest_due()
end
if not next_due then call("DEL", ALARM) end

local busy = {}
if #queues > 0 then
  for i, has_jobs in ipairs(call("SMISMEMBER", QUEUES, unpack(queues))) do
    if has_jobs == 1 then busy[#busy + 1] = queues[i] end
  end
end

local ids, records, notices = {}, {}, {}
local detours = 400 -- How many jobs this call may still park, drop or bury.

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

local function park(command, queue, limiter, id)
  if call(command, parked_key(queue, limiter.name), id) == 1 then call("SADD", LIMITERS .. queue, limiter.name) end
  if limiter.deferred_by then notices[#notices + 1] = { id, limiter.name, "deferred", limiter.deferred_by } end
end

-- Takes a job, or sends it where it must go first. `source` is "queue", "parked", "suspects" or "held".
local function consider(queue, source, id, record, has_parked)
  if not record then
    detours = detours - 1
    return bury_stray(queue, id)
  end
  if not any_rules and not has_parked then return take(id, record) end
  local header = read_header(record)
  local limiter = limiter_of(header.w)
  -- One that was cut off in a FIFO is still ahead of the newer job, and may finish.
  if header.superseded and not (header.o and (header.s or header.l or header.i)) then
    finish({ id }, "deduplicated", { header = header, cause = header.superseded })
  elseif limiter.drop then
    notices[#notices + 1] = { id, limiter.name, "dropped", limiter.drop }
    finish({ id }, "dropped", { header = header, cause = limiter.drop })
  elseif source == "suspects" and limiter.room <= 0 then
    park("LPUSH", queue, limiter, id)
  elseif source == "queue" and (limiter.room <= 0 or has_parked and has_parked[limiter.name]) then
    park("RPUSH", queue, limiter, id)
  else
    pass_limiter(limiter, id)
    if header.s and source == "parked" then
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
  local count = want - #ids
  while #ids < want and detours > 0 and not (limiter and limiter.room <= 0) do
    local candidates = call("LRANGE", list, 0, (limiter and math.min(count, limiter.room) or count) - 1)
    if #candidates == 0 then return end
    local from, used = #ids + 1, 0
    for i, record in ipairs(call("HMGET", JOBS, unpack(candidates))) do
      if #ids >= want or detours <= 0 then break end
      consider(queue, limiter and "parked" or "queue", candidates[i], record, has_parked)
      used = i
    end
    lease_taken(from)
    call("LTRIM", list, used, -1)
    count = math.max(count, 100)
  end
end

local function oldest_suspect(queue)
  return call("ZRANGE", SUSPECTS .. queue, 0, 0, "WITHSCORES")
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

local suspect_wait = -1
for _, queue in ipairs(busy) do
  -- The queue and each list of parked jobs go first by turns, so no backlog holds up the others.
  local limited, has_parked = call("SMEMBERS", LIMITERS .. queue), nil
  for _, name in ipairs(limited) do
    has_parked = has_parked or {}
    has_parked[name] = true
  end
  for turn = 0, #limited do
    local name = limited[(turn + math.floor(time[2] / 7)) % (#limited + 1)]
    serve(queue, name and parked_key(queue, name) or QUEUE .. queue, name and limiter_of(name), has_parked)
  end

  local runnable, waiting = call("LLEN", QUEUE .. queue) > 0, false
  for _, name in ipairs((any_rules or has_parked) and call("SMEMBERS", LIMITERS .. queue) or limited) do
    local limiter = limiter_of(name)
    if call("EXISTS", parked_key(queue, name)) == 0 then
      call("SREM", LIMITERS .. queue, name)
    else
      waiting, runnable = true, runnable or limiter.room > 0
      local reopens = limiter.room <= 0 and reopens_at(limiter)
      if reopens then next_due = math.min(next_due or reopens, reopens) end
    end
  end
  local suspected_at = oldest_suspect(queue)[2]
  if suspected_at then suspect_wait = math.max(suspect_wait, now - suspected_at, 0) end

  if runnable then
    signal(WAKE .. queue)
  else
    call("DEL", WAKE .. queue)
    if not waiting and not suspected_at then call("SREM", QUEUES, queue) end
  end
end

if not held_first and ARGV[7] ~= "{}" then serve_held() end

return { next_due and math.max(next_due - now, 0) or -1, suspect_wait, ids, records, notices, offers_used }
