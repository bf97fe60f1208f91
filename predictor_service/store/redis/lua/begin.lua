-- Starts a new log. ARGV: the head that it replaces, then the head and the bytes of each entry.
local head = redis.call('GET', KEYS[1]) or ''
if string.sub(head, 1, 18) == string.sub(ARGV[2], 1, 18) then
  -- This request has been sent before. Write again, so that WAIT covers it.
  redis.call('SET', KEYS[1], head)
  return 1
end
if head ~= ARGV[1] then return 0 end
if not is_whole() then return redis.error_reply('ERR the uploaded snapshot has expired') end
redis.call('UNLINK', KEYS[2])
for i = 2, #ARGV, 2 do
  redis.call('XADD', KEYS[2], id(ARGV[i], 0), 'head', ARGV[i], 'entry', ARGV[i + 1])
end
install(ARGV[2])
redis.call('SET', KEYS[1], ARGV[#ARGV - 1])
return 1
