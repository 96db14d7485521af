-- Ends a process's blocking wait.
-- ARGV: lease
-- Returns 1.
allow_when_full()
signal(NUDGE .. ARGV[1])
call("EXPIRE", NUDGE .. ARGV[1], 10)
return 1
