-- Reading and placing jobs. Only headers are decoded here: a body is opaque bytes.
local INLINE_BYTES = 1024

-- Returns the header, and where the body starts. Garbage gets a header that says so.
local function read_header(record)
  local cut = record and string.find(record, "\n", 1, true)
  if cut then
    local ok, header = pcall(cjson.decode, string.sub(record, 1, cut - 1))
    if ok and type(header) == "table" and type(header.q) == "string" and type(header.w) == "string" then
      return header, cut + 1
    end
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
end

local function signal(key)
  if call("LLEN", key) == 0 then call("RPUSH", key, "1") end
end

local function announce(queue)
  call("SADD", QUEUES, queue)
  signal(WAKE .. queue)
end

-- Only a queue that was empty needs a token: each fetch passes one on while jobs remain.
local function push(command, queue, ids)
  if call(command, QUEUE .. queue, unpack(ids)) == #ids then announce(queue) end
end

local function append(lists, key, value)
  local list = lists[key]
  if list then list[#list + 1] = value else lists[key] = { value } end
end

local function earliest_due()
  return tonumber(call("ZRANGE", SCHEDULED, 0, 0, "WITHSCORES")[2] or nil)
end

local function schedule(id, due)
  call("ZADD", SCHEDULED, due, id)
  if call("ZRANK", SCHEDULED, id) == 0 then signal(ALARM) end
end

local function note_failure(id, summary, traceback)
  call("HSET", ERRORS, id, summary)
  call("HSET", TRACEBACKS, id, traceback)
end

local function drop_payload(header)
  if header.p and call("HINCRBY", REFS, header.p, "-1") <= 0 then
    call("HDEL", REFS, header.p)
    call("HDEL", PAYLOADS, header.p)
  end
end
