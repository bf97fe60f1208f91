-- The start of the scripts that install a snapshot. KEYS: head, log, snapshot, staged snapshot.
local function is_whole()
  return redis.call('HLEN', KEYS[4]) - 2 == tonumber(redis.call('HGET', KEYS[4], 'chunks'))
end

local function install(head)
  redis.call('HSET', KEYS[4], 'head', head)
  redis.call('PERSIST', KEYS[4])
  redis.call('UNLINK', KEYS[3])
  redis.call('RENAME', KEYS[4], KEYS[3])
end

local function id(head, back)
  return string.format('%d-0', math.max(tonumber(string.sub(head, 35, 50)) - back, 0))
end
