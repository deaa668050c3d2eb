#!lua flags=allow-oom
-- Tries the commands that the other scripts use, and returns the names of those that are
-- refused. It writes nothing, since the store's format has not been checked yet.
-- KEYS  one that does not exist
-- ARGV  a channel that nobody listens to; in a Cluster, then one in the key's slot
local key, refused = KEYS[1], {}
local function try(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    refused[#refused + 1] = command
  end
end

-- These would create the key, so Redis is only asked about them. A look-alike may lack the means.
for _, write in ipairs({ { 'APPEND', 'x' }, { 'SET', 'x' }, { 'HSET', 'f', 1 }, { 'HINCRBY', 'f', 1 }, { 'ZADD', 0, 'm' }, { 'XADD', '1-0', 'f', 1 } }) do
  if redis.acl_check_cmd then
    local known, allowed = pcall(redis.acl_check_cmd, write[1], key, unpack(write, 2))
    if not (known and allowed) then
      refused[#refused + 1] = write[1]
    end
  end
end
for _, command in ipairs({ 'DEL', 'EXISTS', 'GET', 'HGETALL', 'PERSIST', 'PEXPIRETIME', 'PTTL', 'UNLINK' }) do
  try(command, key)
end
for _, command in ipairs({ 'HDEL', 'HMGET', 'HSTRLEN', 'PEXPIRE', 'PEXPIREAT', 'ZMSCORE', 'ZREM' }) do
  try(command, key, 1)
end
try('XRANGE', key, '(1-0', '+')
try('XTRIM', key, 'MINID', 1)
try('PUBLISH', ARGV[1], struct.pack('<I4', 0))
if ARGV[2] then
  try('SPUBLISH', ARGV[2], '')
end
return refused
