-- Gives some of the log's memory back to a full Redis, oldest first.
-- Returns 1, or 0 if there is no log.
allow_when_full()
read_log()
if not log.segment then return 0 end
if call("EXISTS", LOG_SEGMENTS) == 0 then close_segment() end
trim_log(true)
return 1
