-- Reads a page of the jobs, wherever they are, and changes nothing.
-- ARGV: HSCAN's cursor, JSON of which jobs, "1" to include their records
-- Returns { the next cursor, { { id, state as `state_of` gives it, record or "" } ... } }.
local cursor, jobs = scan_jobs(ARGV[1], cjson.decode(ARGV[2]))
local rows = {}
for i, job in ipairs(jobs) do
  rows[i] = { job.id, state_of(job.location, job.header), ARGV[3] == "1" and job.record or "" }
end
return { cursor, rows }
