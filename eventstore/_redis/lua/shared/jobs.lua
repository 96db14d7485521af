-- Reading and placing jobs. Only headers are decoded here: a body is opaque bytes.
local INLINE_BYTES = 1024

local function is_text(value)
  return value == nil or type(value) == "string"
end

-- Scripts build keys of these fields, and any other type would fail every call that has the job.
local function has_sound_names(header)
  return type(header.q) == "string" and type(header.w) == "string" and is_text(header.o) and is_text(header.d)
    and is_text(header.p) and is_text(header.b) and is_text(header.g) and is_text(header.lk)
end

-- Returns the header, and where the body starts. Garbage gets a header that says so.
local function read_header(record)
  local cut = record and string.find(record, "\n", 1, true)
  if cut then
    local ok, header = pcall(cjson.decode, string.sub(record, 1, cut - 1))
    if ok and type(header) == "table" and has_sound_names(header) then return header, cut + 1 end
  end
  return { q = "default", w = "(unreadable)", k = "garbage" }, 1
end

-- Returns the header and the inline body.
local function load(id)
  local record = call("HGET", JOBS, id) or ""
  local header, start = read_header(record)
  return header, string.sub(record, start)
end

local function save(id, header, inline_body)
  call("HSET", JOBS, id, cjson.encode(header) .. "\n" .. inline_body)
  note_change(id)
end

-- For a job that the first release would run wrongly. That release holds a job whose kind it does not know.
local function guard(header)
  if string.sub(header.k, -1) ~= "+" then header.k = header.k .. "+" end
end

-- A job's header as text. A search of it for one field costs less than decoding it.
local function head_of(record)
  return record and string.sub(record, 1, string.find(record, "\n", 1, true) or 0) or ""
end

local function count_in(hash, field, change)
  if call("HINCRBY", hash, field, change) <= 0 then call("HDEL", hash, field) end
end

local function lease_of(id)
  for _, lease in ipairs(call("ZRANGE", LEASES, 0, -1)) do
    if call("SISMEMBER", LEASE .. lease, id) == 1 then return lease end
  end
end

local function signal(key)
  if call("LLEN", key) == 0 then call("RPUSH", key, "1") end
end

local to_wake -- A fetch may take the jobs itself, so it gathers the queues here, and wakes others at its end.

local function wake(queue)
  signal(WAKE .. queue)
  if to_wake then to_wake[queue] = true elseif partitions then wake_sleeper(ns, queue) end
end

local function announce(queue)
  call("SADD", QUEUES, queue)
  wake(queue)
end

-- Only a queue that was empty needs a token: each fetch passes one on while jobs remain.
-- `ids.shared` says that some of them belong to an organization: see lanes.lua.
local function push(command, queue, ids)
  if ids.shared then call("HSETNX", LANED, "queue:" .. queue, 0) end
  if call(command, QUEUE .. queue, unpack(ids)) == #ids then announce(queue) end
end

local function make_ready(id, header)
  push("RPUSH", header.q, { id, shared = header.g })
end

-- Gathers ids by queue, for one `push` to each.
local function gather(ready, id, header)
  local ids = ready[header.q] or {}
  ready[header.q], ids[#ids + 1], ids.shared = ids, id, ids.shared or header.g
end

local function earliest_due()
  return tonumber(call("ZRANGE", SCHEDULED, "0", "0", "WITHSCORES")[2] or nil)
end

local function schedule(id, due)
  call("ZADD", SCHEDULED, due, id)
  if call("ZRANK", SCHEDULED, id) ~= 0 then return end
  signal(ALARM)
  if partitions then wake_sleeper(ns) end
end

-- For a job that may start at `due`.
local function start_expiry(id, header, due)
  if not header.ttl then return end
  header.expires = due + header.ttl
  call("ZADD", EXPIRING, header.expires, id)
end

local function stop_expiry(id, header)
  if header.expires then call("ZREM", EXPIRING, id) end
  header.expires = nil
end

-- The end that a job which has not started is to have instead, if any.
local function early_end(header)
  return header.cancelled and "cancelled" or header.expires and header.expires < now and "expired"
end

local function note_failure(id, summary, traceback)
  call("HSET", ERRORS, id, summary)
  call("HSET", TRACEBACKS, id, traceback)
end

-- The first job to use a payload stores it.
local function use_payload(header, body)
  if call("HINCRBY", REFS, header.p, 1) == 1 then call("HSET", PAYLOADS, header.p, body) end
end

local function drop_payload(header)
  if header.p and call("HINCRBY", REFS, header.p, "-1") <= 0 then
    call("HDEL", REFS, header.p)
    call("HDEL", PAYLOADS, header.p)
  end
end
