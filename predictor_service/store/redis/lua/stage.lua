-- Adds a chunk to a snapshot that is being uploaded. One that is never installed expires.
-- KEYS: staged snapshot. ARGV: field, chunk, number of chunks, ticket.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2], 'chunks', ARGV[3], 'ticket', ARGV[4])
return redis.call('EXPIRE', KEYS[1], 120)
