-- Notes that a process shuts down with jobs still running, so that they count as interrupted even if
-- its lease is left to expire. No fetch has the epoch 0.
-- ARGV: lease
-- Returns 1.
allow_when_full()
if call("HEXISTS", EPOCHS, ARGV[1]) == 1 then call("HSET", EPOCHS, ARGV[1], "0") end
return 1
