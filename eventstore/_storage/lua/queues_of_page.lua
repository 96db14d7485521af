-- Counts a page of a sorted set of jobs by queue, and changes nothing.
-- ARGV: the set's key within the namespace, ZSCAN's cursor
-- Returns { the next cursor, { { queue, how many } ... } }.
local page, ids = call("ZSCAN", ns .. ARGV[1], ARGV[2], "COUNT", 500), {}
for i = 1, #page[2], 2 do ids[#ids + 1] = page[2][i] end

local rows, row_of = {}, {}
for _, record in ipairs(#ids > 0 and call("HMGET", JOBS, unpack(ids)) or {}) do
  -- The ticket comes first, and a search for one field costs less than decoding it.
  local queue = record and string.match(record, '"q":"([%w_.:-]+)"') or read_ticket(record).q
  if not row_of[queue] then
    row_of[queue] = { queue, 0 }
    rows[#rows + 1] = row_of[queue]
  end
  row_of[queue][2] = row_of[queue][2] + 1
end
return { page[1], rows }
