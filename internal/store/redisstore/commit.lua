-- Applies one commit if the session is still at the version it was made from.
-- Returns 1 when applied, now or by an earlier send of the same call, else 0.
-- It returns 2 instead of 1 if the session had no use for any "fired" deadline.
-- A script is not rolled back on error, so every check comes before any write.
--
-- KEYS  the session's: meta, tail, keys, records, lane 0, lane 1; then the directory's, and
--       the deadline index if the commit changes it. A script may touch no other key.
-- ARGV  prev, id, flags, now, ttl, head, hot state, tail, keys, the earliest x that
--       needs no renewal, the other keys' TTL, then further writes, each as:
--       argument count, command, index into KEYS (0: none), arguments.
--       The command "replace" is this script's own, and takes block ids and data. So are
--       "file", "unsettle" and "unlist", which take the id, and for "file" the label,
--       and "fired", which takes the time of a deadline that the commit uses up.
-- meta  v version, h head, p hot state, s state, n how many of its keys exist,
--       x when the other keys expire, y and z the writer to yield to and until
--       when, w<writer> that writer's last commit once another has followed it,
--       u set while it is unsettled, and in a Cluster instead l its label and
--       d and t the time and tag of the entry in a deadline index that it relies on
local SESSION_KEYS, WRITER_BYTES, YIELD_MS, MAX_SLACK_MS = 6, 12, 100, 600000

-- A TTL of 0 is for ever. Returns 1 if the key exists.
local function expire(key, ttl)
  if ttl ~= '0' then
    return redis.call('PEXPIRE', key, ttl)
  end
  redis.call('PERSIST', key)
  return redis.call('EXISTS', key)
end

local meta, prev, id, flags = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local now = tonumber(ARGV[4])
local writer = id:sub(1, WRITER_BYTES)
local stored = redis.call('HMGET', meta, 'v', 'n', 'x', 'y', 'z', 'u')

-- Eviction takes single keys, and part of a session is no session.
local version = ''
if stored[1] and redis.call('EXISTS', unpack(KEYS, 1, SESSION_KEYS)) == tonumber(stored[2]) then
  version = stored[1]
end

local yielding = stored[4] and stored[4] ~= writer and tonumber(stored[5]) > now
if version ~= prev or (yielding and version ~= '') then
  if version == id or redis.call('HGET', meta, 'w' .. writer) == id then
    -- A write, so that a WAIT on this connection covers the first send too.
    redis.call('HSET', meta, 'v', stored[1])
    return 1
  end
  if flags:find('i', 1, true) and version ~= '' and not yielding then
    redis.call('HSET', meta, 'y', writer, 'z', now + YIELD_MS)
  end
  return 0
end

local erases = flags:find('e', 1, true)
if erases then
  -- A write even if there is nothing to remove, so that a WAIT covers an earlier erase too.
  redis.call('HSET', meta, 'v', '')
end
local reshaped = version == '' or erases
if reshaped then
  redis.call('UNLINK', unpack(KEYS, 1, SESSION_KEYS))
elseif stored[4] then
  redis.call('HDEL', meta, 'y', 'z')
end
if version ~= '' and version:sub(1, WRITER_BYTES) ~= writer and ARGV[6] ~= '' then
  redis.call('HSET', meta, 'w' .. version:sub(1, WRITER_BYTES), version)
end

local at, applied = 12, nil
while at <= #ARGV do
  local count, place = tonumber(ARGV[at]), tonumber(ARGV[at + 2])
  local key = KEYS[place]
  if ARGV[at + 1] == 'replace' then
    -- A stream's entries cannot be changed, so the lane is written again.
    local replaced, blocks = {}, redis.call('XRANGE', key, '-', '+')
    for i = at + 3, at + 2 + count, 2 do
      replaced[ARGV[i]] = ARGV[i + 1]
    end
    redis.call('UNLINK', key)
    for _, block in ipairs(blocks) do
      redis.call('XADD', key, block[1], 'd', replaced[block[1]] or block[2][2])
    end
    reshaped = true
  elseif ARGV[at + 1] == 'file' then
    local session, label = ARGV[at + 3], ARGV[at + 4]
    file(place, session, redis.call('ZSCORE', KEYS[place + TIMES], session), label ~= '' and label or nil)
    redis.call('ZREM', KEYS[place + UNSETTLED], session)
    if stored[6] then
      redis.call('HDEL', meta, 'u')
    end
  elseif ARGV[at + 1] == 'unsettle' then
    if not stored[6] then
      redis.call('ZADD', KEYS[place + UNSETTLED], 1, ARGV[at + 3])
      redis.call('HSET', meta, 'u', 1)
    end
  elseif ARGV[at + 1] == 'unlist' then
    unlist(place, ARGV[at + 3])
  elseif ARGV[at + 1] == 'fired' then
    local due = redis.call('HGET', meta, 'd')
    if due and tonumber(due) <= tonumber(ARGV[at + 3]) then
      redis.call('HDEL', meta, 'd', 't')
      applied = 1
    end
    applied = applied or 2
  elseif key then
    redis.call(ARGV[at + 1], key, unpack(ARGV, at + 3, at + 2 + count))
    reshaped = reshaped or place <= SESSION_KEYS
  else
    redis.call(ARGV[at + 1], unpack(ARGV, at + 3, at + 2 + count))
  end
  at = at + 3 + count
end
if ARGV[6] == '' then
  return 1
end

for journal = 2, 3 do
  local more = ARGV[journal + 6]
  if more ~= '' and redis.call('APPEND', KEYS[journal], more) == #more then
    reshaped = true
  end
end
redis.call('HSET', meta, 'v', id, 'h', ARGV[6], 'p', ARGV[7])

local slack = reshaped and -1 or tonumber(stored[3]) - tonumber(ARGV[10])
if slack < 0 or slack > MAX_SLACK_MS then
  local existing = 1
  for i = 2, SESSION_KEYS do
    existing = existing + expire(KEYS[i], ARGV[11])
  end
  redis.call('HSET', meta, 'n', existing, 'x', ARGV[11] == '0' and ARGV[10] or now + ARGV[11])
end
-- Last, since a TTL that has run out removes the key, and a later write would bring it back for ever.
expire(meta, ARGV[5])
return applied or 1
