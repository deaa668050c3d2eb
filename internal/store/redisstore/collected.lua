#!lua flags=allow-oom
-- Removes collected times from a shard, except those that a commit has changed meanwhile.
--
-- KEYS  the shard's set of times
-- ARGV  as in collect.lua
local ids, unchanged = {}, {}
for i = 1, #ARGV, 2 do
  ids[#ids + 1] = ARGV[i]
end
for i, time in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(ids))) do
  if tonumber(time) == tonumber(ARGV[2 * i]) then
    unchanged[#unchanged + 1] = ids[i]
  end
end
return #unchanged > 0 and redis.call('ZREM', KEYS[1], unpack(unchanged)) or 0
