#!lua flags=allow-oom
-- Takes some expired sessions out of the directory, and returns the time. Being a
-- script that may write, it also fails on a server that has become a replica.
-- KEYS  sessions by time, sessions by name
-- ARGV  the session TTL in microseconds, how many to take at most
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local expired = redis.call('ZRANGE', KEYS[1], '-inf', now - ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[2])
if #expired > 0 then
  redis.call('ZREM', KEYS[1], unpack(expired))
  redis.call('ZREM', KEYS[2], unpack(expired))
end
return now
