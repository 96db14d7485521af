-- Deletes a page of the oldest dead jobs beyond a number, but none whose hooks have yet to run.
-- ARGV: how many to keep
-- Returns { { id, time of death, header, error } ... }.
local excess, ids, deleted = math.min(call("ZCARD", DEAD) - ARGV[1], 400), {}, {}
local oldest = excess > 0 and call("ZRANGE", DEAD, 0, excess - 1, "WITHSCORES") or {}
allow_when_full()
for i = 1, #oldest, 2 do
  local id, header = oldest[i], load(oldest[i])
  if not call("ZSCORE", UNREPORTED, id) then
    ids[#ids + 1] = id
    deleted[#ids] = { id, tonumber(oldest[i + 1]), cjson.encode(header), call("HGET", ERRORS, id) or "{}" }
  end
end
if #ids > 0 then call("ZREM", DEAD, unpack(ids)) end
finish(ids, "dropped", { cause = "trimmed" })
return deleted
