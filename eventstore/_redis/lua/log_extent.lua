-- Says how far the log reaches, and changes nothing.
-- Returns { now, the age limit or 0, the time up to which events have been dropped or 0 }.
local max_age, trimmed = call("HGET", LOG_STATE, "max_age"), call("HGET", META, "log_trimmed")
return { now, tonumber(max_age or 0), tonumber(trimmed or 0) }
