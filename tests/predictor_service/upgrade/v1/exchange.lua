-- For each instrument, returns the entries after a known head, and appends one if it may. See
-- Request in contract.py.
-- KEYS: each one's head and log.
-- ARGV: each one's known head, entry, epoch and token; and last, whether a WAIT follows.
local call, sub, format, KEYS, ARGV = redis.call, string.sub, string.format, KEYS, ARGV

local function append(head_key, log, head, entry, epoch, token)
  local index = sub(head, 35, 50) + 1
  head = format('%s%016d%s', epoch, index, token)
  call('XADD', log, format('%d-0', index), 'head', head, 'entry', entry)
  call('SET', head_key, head)
  return head
end

local function exchange(head_key, log, known, entry, epoch, token)
  local head = call('GET', head_key)
  if not head then return false end
  if head == known then
    return entry == '' and head or append(head_key, log, head, entry, epoch, token)
  end

  -- A few rows at a time: a replica is seldom further behind, and each may be 64 KiB.
  local rows = call('XRANGE', log, format('%d-0', sub(known, 35, 50) + 0), '+', 'COUNT', 4)
  local reply = {head, rows[1] and rows[1][2][2] or ''}
  local last, size, resent, at = known, 0, false, 1
  while reply[2] == known and last ~= head and size < PAGE_BYTES do
    if at == #rows then
      rows, at = call('XRANGE', log, '(' .. rows[at][1], '+', 'COUNT', 4), 0
      if #rows == 0 then break end
    end
    at = at + 1
    local stored = rows[at][2][4] or ''
    last = rows[at][2][2]
    reply[#reply + 1] = last
    reply[#reply + 1] = stored
    size = size + #stored + ENTRY_OVERHEAD
    resent = resent or sub(last, 51) == token
  end

  local same_epoch = sub(head, 1, 34) == sub(known, 1, 34)
  if entry ~= '' and last == head and same_epoch and not resent then
    reply[1] = append(head_key, log, head, entry, epoch, token)
    reply[#reply + 1] = reply[1]
    reply[#reply + 1] = entry
  elseif ARGV[#ARGV] == '1' then
    -- WAIT covers only what came before this connection's last write, so write something.
    call('SET', head_key, head)
  end
  return reply
end

local replies = {}
for i = 1, #KEYS / 2 do
  local at = 4 * i
  local ok, reply = pcall(
    exchange, KEYS[2 * i - 1], KEYS[2 * i], ARGV[at - 3], ARGV[at - 2], ARGV[at - 1], ARGV[at]
  )
  -- One instrument's damaged keys must not fail the others.
  if not ok and type(reply) == 'string' then reply = {err = reply} end
  replies[i] = reply
end
return replies
