-- Says where jobs are and what they wait for, and changes nothing.
-- ARGV: job ids
-- Returns { now, { { id, record, JSON of the rest } ... } }, for those that are here.
local leases, found = call("ZRANGE", LEASES, 0, -1), {}

local function describe_gate(about, header)
  local rules = {}
  for _, lease in ipairs(leases) do
    local text = call("HGET", RULES .. lease, header.w)
    if text and not rules.deferred_by then rules = cjson.decode(text) end
  end
  -- As at a fetch, what stands under any of a renamed worker's names counts.
  local gate = rules.name or parked_in(header.q)[header.w] or header.w
  local switch, holders = {}, 0
  for _, name in ipairs({ gate, unpack(rules.also or gate ~= header.w and { header.w } or {}) }) do
    local set = call("HMGET", SWITCHES, "state:" .. name, "limit:" .. name, "rate:" .. name)
    for i = 1, 3 do switch[i] = switch[i] or set[i] end
    holders = holders + call("SCARD", HOLDERS .. name)
  end
  about.switch, about.deferred_by = switch[1] or nil, rules.deferred_by
  about.limit, about.holders = tonumber(switch[2] or rules.limit or 0), holders
  about.rate = switch[3] and cjson.decode(switch[3]) or rules.rate
end

for _, id in ipairs(ARGV) do
  local record = call("HGET", JOBS, id)
  if record then
    local header = read_header(record)
    local about = { error = call("HGET", ERRORS, id) or nil }
    about.place, about.score = place_of(id, header)
    for _, lease in ipairs(leases) do
      if call("SISMEMBER", LEASE .. lease, id) == 1 then about.place, about.lease = "running", lease end
    end
    if about.place == "line" then about.behind = call("LINDEX", LINE .. header.o, 0) or nil end
    if about.place == "ready" or about.place == "parked" then describe_gate(about, header) end
    found[#found + 1] = { id, record, cjson.encode(about) }
  end
end
return { now, found }
