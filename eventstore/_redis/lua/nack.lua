-- Records what becomes of a held job that did not simply finish, and releases it, in one step.
-- A grouped job may come apart: the first part keeps the id, and the others are new jobs.
-- ARGV: lease, job id, the parts, JSON of each part's event ids or "", then their bodies. The parts are a JSON list of
--   [id, "retry" | "dead" | "held" | "keep" | "skipped", delay, failure or false, body number or 0, is compressed,
--    whether its count of attempts starts again, whether its thread still runs, whether its hooks have run,
--    and false, or for an event whose condition has now said yes, a header with its keys]
-- A job whose thread still runs keeps its slot and its key, and goes to its state when the lease ends.
-- Returns 1, or 0 if the lease does not hold the job.
local lease, job_id = LEASE .. ARGV[1], ARGV[2]
if call("SISMEMBER", lease, job_id) == 0 then return 0 end
allow_when_full()

local original, original_body = load(job_id)
local parts = cjson.decode(ARGV[3])
local still_runs = parts[1][8]
if still_runs and original.u then return 1 end
original.u, original.n = nil, nil
if ARGV[4] ~= "" then pcall(add_fate, "split", ARGV[4]) end

-- A retry would undo the work of a job that has the same deduplication key and newer arguments.
local newer = #parts == 1 and parts[1][2] == "retry" and parts[1][4] and not still_runs and original.superseded
if newer or parts[1][2] == "skipped" then
  if newer then note(job_id, original, "retry", parts[1][4][1]) end
  note(job_id, original, newer and "replaced" or "skipped", newer)
  forget({ job_id })
  call("SREM", lease, job_id)
  return 1
end

-- Returns whether it has a line to join.
local function take_keys(id, header, keyed)
  local moves = header.o ~= keyed.o
  if moves then leave_line(id, header) end
  header.unjudged, header.a, header.o = nil, nil, keyed.o
  return moves
end

for index, part in ipairs(parts) do
  local id, state, failure, number = part[1], part[2], part[4], part[5]
  local header, body = {}, original_body
  for field, value in pairs(original) do header[field] = value end
  if number > 0 then
    if index == 1 then drop_payload(original) end
    body, header.p, header.z = ARGV[number + 4], nil, part[6] or nil
    if #body > INLINE_BYTES then
      -- The job's own id may still name the payload that it shared with other subscribers.
      header.p = id .. "." .. (tonumber(header.a) or 0) .. "." .. #body
      call("HSET", PAYLOADS, header.p, body)
      call("HSET", REFS, header.p, 1)
      body = ""
    end
  end
  if part[7] then header.a = nil end
  if failure then
    if state ~= "held" then header.a = (tonumber(header.a) or 0) + 1 end
    note_failure(id, failure[1], failure[2])
  end
  local is_new = index > 1
  if part[10] then
    is_new = take_keys(id, header, part[10])
    note(id, header, "accepted")
  elseif state ~= "keep" and state ~= "dead" then
    note(id, header, state, failure and failure[1])
  end
  if index == 1 and still_runs then
    header.u, header.n = state, part[3]
  elseif state ~= "keep" then
    set_aside(id, header, state, part[3], is_new, part[9])
  end
  save(id, header, body)
end

-- Last, so that a script that fails half-way leaves the job held rather than nowhere.
if parts[1][2] ~= "keep" and not still_runs then call("SREM", lease, job_id) end
return 1
