-- Counts a page of a sorted set of jobs by queue, and changes nothing.
-- Pages go back from the end. Jobs leave from the start, so their leaving makes it miss none that stays.
-- ARGV: the set's key within the namespace, how many jobs to pass over, how many to read
-- Returns { { queue, how many } ... }.
local ids = call("ZREVRANGE", ns .. ARGV[1], ARGV[2], ARGV[2] + ARGV[3] - 1)
local rows, row_of = {}, {}
for _, record in ipairs(#ids > 0 and call("HMGET", JOBS, unpack(ids)) or {}) do
  -- The header comes first, and a search for one field costs less than decoding it.
  local queue = record and string.match(record, '"q":"([%w_.:-]+)"') or read_header(record).q
  if not row_of[queue] then
    row_of[queue] = { queue, 0 }
    rows[#rows + 1] = row_of[queue]
  end
  row_of[queue][2] = row_of[queue][2] + 1
end
return rows
