-- KEYS: head, log, snapshot. ARGV: what the head must start with.
local head = redis.call('GET', KEYS[1])
if not head or string.sub(head, 1, #ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('UNLINK', KEYS[1], KEYS[2], KEYS[3])
return 1
