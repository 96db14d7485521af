-- Reads the next jobs that are reserved for another shard, each with the line behind it. Changes nothing.
-- ARGV: the list of reserved jobs
-- Returns { the entries that were read,
--           { { id, record, JSON of [place, detail, its lock], error, traceback, payload id } ... } }.
local MOST_BYTES = 2000000
local entries, jobs, bytes, counted = {}, {}, 0, {}

local function has_room()
  return #jobs < PAGE and bytes < MOST_BYTES
end

local function add(id, place, detail)
  local record = call("HGET", JOBS, id) or ""
  local header = read_header(record)
  local traceback = call("HGET", TRACEBACKS, id) or ""
  local holds_lock = header.d and select(2, read_lock(header)) == id
  bytes = bytes + #traceback
  if header.p and not counted[header.p] then
    counted[header.p], bytes = true, bytes + call("HSTRLEN", PAYLOADS, header.p)
  end
  local whereabouts = cjson.encode({ place, detail, holds_lock and call("HGET", LOCKS, header.d) or false })
  jobs[#jobs + 1] = { id, record, whereabouts, call("HGET", ERRORS, id) or "", traceback, header.p or "" }
  return header
end

for _, entry in ipairs(call("LRANGE", ns .. ARGV[1], 0, PAGE - 1)) do
  if not has_room() then break end
  entries[#entries + 1] = entry
  local id, place, detail = unpack(cjson.decode(entry))
  if call("ZSCORE", place == "dead" and DEAD or SCHEDULED, id) then
    local header = add(id, place, detail)
    if header.o and place ~= "dead" then
      for _, follower in ipairs(call("LRANGE", LINE .. header.o, 1, PAGE)) do
        if has_room() then add(follower, "line", 0) end
      end
    end
  end
end
return { entries, jobs }
