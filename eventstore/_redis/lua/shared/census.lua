-- Heads the scripts that look through every job: which jobs are meant, and where each is.
local PAGE = 250

-- `choice` may have `queue`, and `only` or `except`, which are sets of worker names.
local function is_chosen(choice, header)
  return (not choice.queue or choice.queue == header.q)
    and (not choice.only or choice.only[header.w])
    and not (choice.except and choice.except[header.w])
end

local SAMPLE, parked_workers = 16, {}

-- Worker name -> the gate where its jobs are parked in this queue. A gate has its worker's present name, and a
-- job the name that it was queued under. Processes' rules link the two, and a sample does when none is running.
local function parked_in(queue)
  if parked_workers[queue] then return parked_workers[queue] end
  local gates, leases = {}, call("ZRANGE", LEASES, 0, -1)
  for _, gate in ipairs(call("SMEMBERS", GATES .. queue)) do
    gates[gate] = gate
    for _, lease in ipairs(leases) do
      for _, name in ipairs(cjson.decode(call("HGET", RULES .. lease, gate) or "{}").also or {}) do
        gates[name] = gate
      end
    end
    local list = parked_key(queue, gate)
    local last = call("LLEN", list) - 1
    local steps = math.min(last, SAMPLE)
    for step = 0, steps do
      gates[load(call("LINDEX", list, math.floor(last * step / math.max(steps, 1)))).w] = gate
    end
  end
  parked_workers[queue] = gates
  return gates
end

-- A long list cannot be asked cheaply, so a job that will join its worker's parked ones counts as parked.
local function place_of(id, header)
  for _, set in ipairs({ { "dead", DEAD }, { "scheduled", SCHEDULED }, { "held", HELD .. header.w },
    { "suspect", SUSPECTS .. header.q } }) do
    local score = call("ZSCORE", set[2], id)
    if score then return set[1], tonumber(score) end
  end
  if header.o and call("LINDEX", LINE .. header.o, 0) ~= id then return "line" end
  local gates, queue = parked_in(header.q), QUEUE .. header.q
  local is_elsewhere = next(gates) and call("LLEN", queue) <= PAGE and not call("LPOS", queue, id)
  return (gates[header.w] or is_elsewhere) and "parked" or "ready"
end

-- Returns the next cursor, and the chosen jobs of a page as { id, record, header, place, score }.
local function scan_jobs(cursor, choice)
  local page, jobs, ids = call("HSCAN", JOBS, cursor, "COUNT", PAGE), {}, {}
  for i = 1, #page[2], 2 do
    local job = { id = page[2][i], record = page[2][i + 1] }
    job.header = read_header(job.record)
    if is_chosen(choice, job.header) then
      job.place, job.score = place_of(job.id, job.header)
      jobs[#jobs + 1], ids[#ids + 1] = job, job.id
    end
  end
  for _, lease in ipairs(#ids > 0 and call("ZRANGE", LEASES, 0, -1) or {}) do
    for i, is_leased in ipairs(call("SMISMEMBER", LEASE .. lease, unpack(ids))) do
      if is_leased == 1 then jobs[i].place = "running" end
    end
  end
  return page[1], jobs
end
