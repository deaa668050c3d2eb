#!lua
-- Applies many commits that each only extend a session of their own writer, and
-- returns the places, from 0, of those that it left untouched for commit.lua.
--
-- KEYS  for each commit: meta, tail, keys; then the unsettled set
-- ARGV  the commits: for each, the nine strings that are unpacked below, every one after its
--       length, then the earliest x that needs no renewal. A TTL of 0 is for ever. It is a string
--       because Redis is slow to format a number.
local FORMAT, MAX_SLACK_MS = '<' .. string.rep('I4c0', 9) .. 'd', 600000

local call, unpack = redis.call, struct.unpack
local commits = ARGV[1]

local function append(journal, more, meta, expiry, ttl)
  if call('APPEND', journal, more) == #more then
    if ttl ~= '0' then
      call('PEXPIREAT', journal, expiry)
    end
    call('HINCRBY', meta, 'n', 1)
  end
end

local left, place, at = {}, 0, 1
while at <= #commits do
  local meta, tailKey, keysKey = KEYS[3 * place + 1], KEYS[3 * place + 2], KEYS[3 * place + 3]
  local prev, id, head, hotState, tail, keys, channel, notification, ttl, renewBefore
  prev, id, head, hotState, tail, keys, channel, notification, ttl, renewBefore, at = unpack(FORMAT, commits, at)
  local stored = call('HMGET', meta, 'v', 'y', 'x', 'u')
  local slack = stored[1] == prev and tonumber(stored[3]) - renewBefore or -1
  if stored[2] or slack < 0 or slack > MAX_SLACK_MS then
    left[#left + 1] = place
  else
    append(tailKey, tail, meta, stored[3], ttl)
    if keys ~= '' then
      append(keysKey, keys, meta, stored[3], ttl)
    end
    if not stored[4] then
      call('ZADD', KEYS[#KEYS], 1, meta:match('{([^{]*)}:m$'))
      call('HSET', meta, 'u', 1)
    end
    call('HSET', meta, 'v', id, 'h', head, 'p', hotState)
    if ttl ~= '0' then
      call('PEXPIRE', meta, ttl)
    else
      call('PERSIST', meta)
    end
    call('PUBLISH', channel, notification)
  end
  place = place + 1
end
return left
