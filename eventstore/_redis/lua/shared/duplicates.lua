-- Heads enqueue.lua: what becomes of a new job whose deduplication key another job has locked.

local function is_leased(id)
  for _, lease in ipairs(call("ZRANGE", LEASES, 0, -1)) do
    if call("SISMEMBER", LEASE .. lease, id) == 1 then return true end
  end
end

-- It has given up its lock, but its back-off would hold up the line.
local function outdated_retry(header)
  local last = header.o and call("LINDEX", LINE .. header.o, -1)
  local failed = last and call("ZSCORE", SCHEDULED, last) and load(last)
  return failed and failed.a and failed.d == header.d and failed.args ~= header.args and last
end

-- Returns nothing if the new job is to be queued. Otherwise, the id of the job that stands for it, and
-- that job's header if it is to take on the new one's arguments.
local function find_original(header)
  local owner = header.d and (lock_owner(header) or outdated_retry(header))
  local record = owner and call("HGET", JOBS, owner)
  -- Merging with any job but the last of a line would carry the request past those in between.
  if not record or header.o and call("LINDEX", LINE .. header.o, -1) ~= owner then return end
  local original, start = read_header(record)
  if header.by ~= owner and header.args == original.args then return owner end
  if header.by ~= owner and not (original.e and is_leased(owner)) then return owner, original end

  -- The original is under way. The new job follows it, in a line that is made for the two if need be.
  if not original.o then
    original.o = "after:" .. owner
    join_line(owner, original)
    save(owner, original, string.sub(record, start))
  end
  header.o = original.o
end

-- Gives `header` the original's place. New arguments do not wait out the back-off of the old ones.
local function take_over(id, original, header, due)
  drop_payload(original)
  for _, field in ipairs({ "q", "t", "r", "o", "s" }) do header[field] = original[field] end
  if call("ZSCORE", HELD .. original.w, id) then
    call("ZADD", HELD .. original.w, now, id) -- So that processes look at it again.
  elseif original.a and call("ZSCORE", SCHEDULED, id) then
    header.r = due
    schedule(id, due)
    lock(id, header, due)
    call("HDEL", ERRORS, id)
    call("HDEL", TRACEBACKS, id)
  end
end
