-- Adds jobs, all or none. Sending it again while any of them exists adds nothing. Jobs from the outbox
-- are judged row by row: a row adds nothing if it has a receipt, and otherwise it gets one.
-- ARGV: JSON of [the plan, the publications, the log's most bytes, its greatest age], then numbered parts.
--   The plan is a list of [id, ticket, body's part, delay, due time or 0, failure or false, outbox row or ""].
--   One whose worker is "" adds no job.
--   The publications are a list of [its first job in the plan, event type, how many events to count,
--   the part that is its header or 0, whether to log its body]. The part after a header has the events' ids.
-- Returns { { the id of a job that was a duplicate, the id of the job that stands for it } ... }.
local plan, publications, max_bytes, max_age = unpack(cjson.decode(ARGV[1]))

-- Lua has no rollback, so read every key first: one of the wrong type fails here, before any write.
local ids, checked, any_waits, any_large = {}, {}, false, false
for i, job in ipairs(plan) do
  ids[i] = job[1]
  local queue = job[2].q
  if not checked[queue] then
    checked[queue] = true
    if call("LLEN", QUEUE .. queue) == 0 then
      call("LLEN", WAKE .. queue)
      call("SCARD", QUEUES)
    end
  end
  if job[2].o then call("LLEN", LINE .. job[2].o); call("HLEN", IN_LINE) end
  if job[2].d then call("HLEN", LOCKS) end
  any_waits = any_waits or job[4] > 0 or job[5] > 0 or job[6]
  any_large = any_large or #ARGV[job[3] + 1] > INLINE_BYTES
end
if any_waits then
  call("ZCARD", SCHEDULED); call("LLEN", ALARM)
  call("ZCARD", DEAD); call("ZCARD", UNREPORTED); call("HLEN", ERRORS); call("HLEN", TRACEBACKS)
end
if any_large then call("HLEN", PAYLOADS); call("HLEN", REFS) end
local rows, sent_before = {}, {}
for _, job in ipairs(plan) do
  if job[7] ~= "" and job[7] ~= rows[#rows] then rows[#rows + 1] = job[7] end
end
if #rows > 0 then
  for _, key in ipairs({ RECEIPTS, RELAYED }) do
    for i, score in ipairs(call("ZMSCORE", key, unpack(rows))) do
      if score then sent_before[rows[i]] = true end
    end
  end
end
local existing = #ids > 0 and call("HMGET", JOBS, unpack(ids)) or {}

-- An allocating write comes first, so that a full Redis refuses the whole script.
call("HSET", META, "format", FORMAT)
for i, record in ipairs(existing) do
  if record then sent_before[plan[i][7]] = true end
end

for _, publication in ipairs(publications) do
  local job, header = plan[publication[1]], publication[4]
  if not sent_before[job[7]] then
    if publication[3] > 0 then redis.pcall("HINCRBY", COUNTS, "published\t" .. publication[2], publication[3]) end
    if header > 0 then
      pcall(log_events, max_bytes, max_age, ARGV[header + 1], ARGV[header + 2], publication[5] and ARGV[job[3] + 1] or "")
    end
  end
end

local records, ready, payload_ids, duplicates = {}, {}, {}, {}

-- Returns what goes in the job's record. `id` names the payload, if this is the first job to use it.
local function store_body(id, ticket, number)
  local body = ARGV[number + 1]
  if #body <= INLINE_BYTES then return body end
  if not payload_ids[number] then
    payload_ids[number] = id
    call("HSET", PAYLOADS, id, body)
  end
  ticket.p = payload_ids[number]
  call("HINCRBY", REFS, ticket.p, 1)
  return ""
end

local function add(id, ticket, number, due, failure)
  local body = store_body(id, ticket, number)
  ticket.t = now
  if failure then
    ticket.unjudged = ticket.k == "events" or nil
    note_failure(id, failure[1], failure[2])
    bury(id, ticket)
  elseif due > now then
    ticket.r = due
    if join_line(id, ticket) then schedule(id, due) end
  elseif join_line(id, ticket) then
    append(ready, ticket.q, id)
  end
  if ticket.d and not failure then
    lock(id, ticket, due)
    save(id, ticket, body) -- At once, since a later job of this call may be its duplicate.
  else
    records[#records + 1] = id
    records[#records + 1] = cjson.encode(ticket) .. "\n" .. body
  end
end

-- A renamed worker's job joins the line that its key already has under another of the worker's names.
local function follow_rename(ticket)
  for _, key in ipairs(ticket.aliases or {}) do
    if call("EXISTS", LINE .. ticket.o) == 0 and call("EXISTS", LINE .. key) == 1 then ticket.o = key end
  end
  ticket.aliases = nil
end

-- Every process offers each cron tick, and the first moves the mark past it.
local function claim_tick(ticket)
  if tonumber(call("HGET", CRON, ticket.w) or 0) >= ticket.c then return false end
  call("HSET", CRON, ticket.w, string.format("%.0f", math.max(now, ticket.c)))
  return true
end

for _, job in ipairs(plan) do
  local id, ticket, failure = job[1], job[2], job[6]
  local due = math.max(now + job[4], job[5])
  if ticket.w ~= "" and not sent_before[job[7]] and (not ticket.c or claim_tick(ticket)) then
    follow_rename(ticket)
    local owner, outdated
    if not failure then owner, outdated = find_original(ticket) end
    if outdated then
      local body = store_body(id, ticket, job[3])
      take_over(owner, outdated, ticket, due)
      save(owner, ticket, body)
      note(owner, ticket, "replaced", id)
      note(id, ticket, "merged", owner)
    elseif owner then
      note(id, ticket, "deduplicated", owner)
    else
      add(id, ticket, job[3], due, failure)
    end
    if owner then duplicates[#duplicates + 1] = { id, owner } end
  end
end
if #records > 0 then call("HSET", JOBS, unpack(records)) end
for queue, queued in pairs(ready) do push("RPUSH", queue, queued) end
local receipts = {}
for i, row in ipairs(rows) do receipts[2 * i - 1], receipts[2 * i] = now, row end
if #rows > 0 then call("ZADD", RECEIPTS, unpack(receipts)) end
return duplicates
