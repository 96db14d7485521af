-- Drops an import's receipt, unless a later batch has replaced it.
-- ARGV: META's fields for the turn and the receipt, the turn that the receipt was written at
-- Returns 1.
if call("HGET", META, ARGV[1]) == ARGV[3] then call("HDEL", META, ARGV[2]) end
return 1
