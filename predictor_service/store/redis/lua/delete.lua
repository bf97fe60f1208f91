-- KEYS: head, log, snapshot. ARGV: what the head must start with.
local head = redis.pcall('GET', KEYS[1])
if type(head) == 'table' then head = '' end -- A key of the wrong type.
if not head then
  -- This may be a delete that was sent twice. Write again, so that WAIT covers it.
  redis.call('SET', KEYS[1], '')
elseif string.sub(head, 1, #ARGV[1]) ~= ARGV[1] then
  return 0
end
redis.call('UNLINK', KEYS[1], KEYS[2], KEYS[3])
return head and 1 or 0
