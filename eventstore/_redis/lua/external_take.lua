-- Reads a batch from the keys of Dramatiq's own broker. Queued and unacked ids are claimed, so that no Dramatiq
-- worker fetches them meanwhile; claims that are still open come first. No message is removed.
-- ARGV: Dramatiq's key prefix, the claimant, "queued" | "unacked" | "dead", the queue, the worker that
--   holds the unacked, ms of silence after which it is dead, the most entries, about the most bytes
-- Returns { { id, message or nil, time of death or 0 } ... }.
local prefix, claimant, kind, queue, worker = unpack(ARGV, 1, 5)
local timeout, limit, room = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local messages, heartbeats = prefix .. queue .. ".msgs", prefix .. "__heartbeats__"
local claims = prefix .. "__acks__." .. claimant .. "." .. queue

local batch = {}
local function add(id, died)
  local message = call("HGET", messages, id)
  batch[#batch + 1] = { id, message, died }
  room = room - #(message or "")
  return #batch < limit and room > 0
end

if kind == "dead" then
  local dead = call("ZRANGE", prefix .. queue, 0, limit - 1, "WITHSCORES")
  for i = 1, #dead, 2 do
    if not add(dead[i], tonumber(dead[i + 1])) then break end
  end
  return batch
end

for _, id in ipairs(call("SRANDMEMBER", claims, limit)) do
  if not add(id, 0) then break end
end
if #batch > 0 then return batch end

local pop, from = "LPOP", prefix .. queue
if kind == "unacked" then
  if tonumber(call("ZSCORE", heartbeats, worker) or 0) > now - timeout then return {} end
  pop, from = "SPOP", prefix .. "__acks__." .. worker .. "." .. queue
end
allow_when_full()
repeat
  local id = call(pop, from)
  if id then call("SADD", claims, id) end
until not (id and add(id, 0))
if #batch > 0 then call("ZADD", heartbeats, now, claimant) end
return batch
