"""Jobs in Redis: the connection, the stored format, and one Lua script for each atomic step."""
