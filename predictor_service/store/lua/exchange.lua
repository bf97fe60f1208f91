-- Returns the entries after a known head, and appends one if it may. See Request in contract.py.
-- KEYS: head, log. ARGV: known head, entry, its epoch, its token, whether a WAIT follows.
local known, entry, epoch, token = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local head = redis.call('GET', KEYS[1])
if not head then return false end

local function append()
  local index = tonumber(string.sub(head, 35, 50)) + 1
  head = string.format('%s%016d%s', epoch, index, token)
  redis.call('XADD', KEYS[2], string.format('%d-0', index), 'head', head, 'entry', entry)
  redis.call('SET', KEYS[1], head)
end

if head == known then
  if entry ~= '' then append() end
  return head
end

local from = string.format('%d-0', tonumber(string.sub(known, 35, 50)))
local first = redis.call('XRANGE', KEYS[2], from, '+', 'COUNT', 1)[1]
local reply = {head, first and first[2][2] or ''}
local last, size, resent = known, 0, false
while reply[2] == known and last ~= head and size < PAGE_BYTES do
  local row = redis.call('XRANGE', KEYS[2], '(' .. from, '+', 'COUNT', 1)[1]
  if not row then break end
  local stored = row[2][4] or ''
  from, last = row[1], row[2][2]
  reply[#reply + 1] = last
  reply[#reply + 1] = stored
  size = size + #stored + ENTRY_OVERHEAD
  resent = resent or string.sub(last, 51) == token
end

local same_epoch = string.sub(head, 1, 34) == string.sub(known, 1, 34)
if entry ~= '' and last == head and same_epoch and not resent then
  append()
  reply[1] = head
  reply[#reply + 1] = head
  reply[#reply + 1] = entry
elseif ARGV[5] == '1' then
  -- WAIT covers only what came before this connection's last write, so write something.
  redis.call('SET', KEYS[1], head)
end
return reply
