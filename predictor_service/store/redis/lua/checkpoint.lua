-- Installs a newer snapshot and trims the log. ARGV: its head, the entries to keep before it.
local head = ARGV[1]
local logged = redis.call('XRANGE', KEYS[2], id(head, 0), id(head, 0))[1]
local last = redis.call('HGET', KEYS[3], 'head') or ''
local newer = string.sub(last, 35, 50) < string.sub(head, 35, 50)
local ours = string.sub(redis.call('GET', KEYS[1]) or '', 1, 18) == string.sub(head, 1, 18)
if not (ours and logged and logged[2][2] == head and newer and is_whole()) then
  redis.call('UNLINK', KEYS[4])
  return 0
end
install(head)
redis.call('XTRIM', KEYS[2], 'MINID', id(head, tonumber(ARGV[2])))
return 1
