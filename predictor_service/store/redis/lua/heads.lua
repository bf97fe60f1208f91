-- Returns the head at each key. MGET would need a further right, and would hide a damaged key.
local heads = {}
for i, key in ipairs(KEYS) do heads[i] = redis.pcall('GET', key) end
return heads
