-- Looks through a few megabytes of the journal, and changes nothing.
-- ARGV: the text to find, and the segment to start at
-- Returns { the segment to go on at, or nil; the text of each segment that has it }.
local state = call("HMGET", LOG_STATE, "segment")
if not state[1] then return { false, {} } end
local last = tonumber(state[1])
local number, budget, found = math.max(tonumber(ARGV[2]), last - call("LLEN", LOG_SEGMENTS)), 2000000, {}
while number <= last and budget > 0 do
  local text = call("GET", JOURNAL .. string.format("%.0f", number)) or ""
  if string.find(text, ARGV[1], 1, true) then found[#found + 1] = text end
  number, budget = number + 1, budget - #text - 1000
end
return { number <= last and number, found }
