-- Does a chore for a page of the jobs that are in no queue or parked list.
-- ARGV: JSON of the chore, HSCAN's cursor
-- Returns { the next cursor, or nil at the end; the place that each job was in }.
local chore = cjson.decode(ARGV[1])
local removing = not chore.to and not chore.moving
local cursor, jobs = scan_jobs(ARGV[2], chore.choice)
local places = {}
allow_when_full()

if removing then
  -- Lines go first, from the back, so that the removal of one job sets no other running.
  for _, job in ipairs(jobs) do
    for _ = 1, job.header.o and shorten_line(job.header, chore.choice, PAGE - #places) or 0 do
      places[#places + 1] = "line"
    end
    if #places == PAGE then return { ARGV[2], places } end
  end
end

for _, job in ipairs(jobs) do
  local place, applies = job.place, false
  if place == "line" or place == "running" then
    applies = chore.to
  elseif place == "dead" and not chore.to then
    applies = chore.moving
  elseif sorted_set_of(place, job.header) then
    applies = take_out(job.id, job.header, place)
  end
  if applies then
    dispose(chore, job.id, job.record, place, job.score)
    places[#places + 1] = place
  end
end
return { cursor ~= "0" and cursor, places }
