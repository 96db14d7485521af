-- Removes jobs that another shard now has. One that a worker here has taken meanwhile is left to it.
-- ARGV: the list of reserved jobs, JSON of the entries that were read, JSON of the ids that were written
-- Returns 1.
local moving = ns .. ARGV[1]
allow_when_full()
for _, entry in ipairs(cjson.decode(ARGV[2])) do call("LREM", moving, 1, entry) end

local shortened = {}
for _, id in ipairs(cjson.decode(ARGV[3])) do
  local header = load(id)
  local line = header.o and LINE .. header.o
  local is_first = line and call("LINDEX", line, 0) == id
  if is_first and shortened[line] or take_out(id, header, "scheduled") or take_out(id, header, "dead") then
    if is_first then
      -- Here, since `forget` would let the next job run on this shard while this one runs on the other.
      call("LPOP", line)
      shortened[line] = true
      if call("EXISTS", line) == 1 then count_in_line(header.w, -1) end
    end
    forget({ id })
  end
end
for line in pairs(shortened) do
  local id = call("LINDEX", line, 0)
  if id then reserve(moving, id, load(id), "line") end
end
return 1
