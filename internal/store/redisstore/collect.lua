#!lua flags=allow-oom
-- Moves sessions on to the times that they have left on their shards, and makes them unsettled.
-- Returns the ids that the directory does not have, and leaves those out.
--
-- KEYS  the set by time, the unsettled set
-- ARGV  ids and times, which alternate
local ids, times, unsettled, unlisted = {}, {}, {}, {}
for i = 1, #ARGV, 2 do
  ids[#ids + 1] = ARGV[i]
end
for i, listedAt in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(ids))) do
  local at = #times
  if not listedAt then
    unlisted[#unlisted + 1] = ids[i]
  elseif tonumber(listedAt) < tonumber(ARGV[2 * i]) then
    times[at + 1], times[at + 2] = ARGV[2 * i], ids[i]
    unsettled[at + 1], unsettled[at + 2] = '1', ids[i]
  end
end
if #times > 0 then
  redis.call('ZADD', KEYS[1], unpack(times))
  redis.call('ZADD', KEYS[2], unpack(unsettled))
end
return unlisted
