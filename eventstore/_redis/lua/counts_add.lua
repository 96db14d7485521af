-- Adds a batch of a process's counts, once however often it is sent.
-- ARGV: process, the batch's number, ms to remember that number, ms between samples ("0" takes no turn),
--   then a field of `counts` and a JSON object of amounts, by turns
-- Returns { now, 1 if it is this caller's turn to take a sample }.
local mark = ns .. "counts:from:" .. ARGV[1]
allow_when_full()

if #ARGV > 4 and tonumber(ARGV[2]) > tonumber(call("GET", mark) or 0) then
  local sums = {}
  for i = 5, #ARGV, 2 do
    local sum = cjson.decode(call("HGET", COUNTS, ARGV[i]) or "{}")
    for name, amount in pairs(cjson.decode(ARGV[i + 1])) do sum[name] = (sum[name] or 0) + amount end
    sums[#sums + 1], sums[#sums + 2] = ARGV[i], cjson.encode(sum)
  end
  call("HSET", COUNTS, unpack(sums))
  call("SET", mark, ARGV[2], "PX", ARGV[3])
end

local every = tonumber(ARGV[4])
local turn = every > 0 and string.format("%d", math.floor(now / every))
if not turn or call("HGET", COUNTS, "sampled") == turn then return { now, 0 } end
call("HSET", COUNTS, "sampled", turn)
return { now, 1 }
