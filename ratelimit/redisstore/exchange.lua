-- One exchange with one bucket. Times are in microseconds, by the server's clock.
--
-- KEYS: gates, peers, rate
-- ARGV: peer, peer TTL, record TTL, tokens, interval, burst, horizon,
--       then for each update: gate, state, rev, new rev, epoch, count
-- Reply, all strings: peers, tokens, time to the first token,
--       then for each record: gate, state, rev, epoch, count, age
local gates, peers, rate = KEYS[1], KEYS[2], KEYS[3]
local peerTTL, recordTTL = tonumber(ARGV[2]), tonumber(ARGV[3])

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

-- Lua's own conversion would print large numbers with an exponent.
local function text(n) return string.format('%.0f', n) end

local function expire(key, ttl) redis.call('PEXPIRE', key, text(math.ceil(ttl / 1000))) end

-- A record is "written epoch count rev state".
local function parse(value)
  local written, epoch, count, rev, state = string.match(value or '', '^(%d+) (%d+) (%-?%d+) (%S+) (.*)$')
  if written and now - written < recordTTL then
    return {written = written, epoch = epoch, count = tonumber(count), rev = rev, state = state}
  end
end

redis.call('ZREMRANGEBYSCORE', peers, '-inf', text(now - peerTTL))
redis.call('ZADD', peers, text(now), ARGV[1])
expire(peers, peerTTL)
local reply = {text(redis.call('ZCARD', peers)), '0', '0'}

-- The token bucket is kept as the time at which it will be full again.
local wanted = tonumber(ARGV[4])
if wanted > 0 then
  local interval, burst, horizon = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
  local owed = math.max(0, (tonumber(redis.call('GET', rate)) or 0) - now)
  local first = owed - (burst - 1) * interval
  local taken = math.min(wanted, math.max(1, math.floor((horizon - first) / interval) + 1))
  owed = owed + taken * interval
  redis.call('SET', rate, text(now + owed))
  expire(rate, owed + 1000000)
  -- A large burst puts the first token long ago. The last is then due by now.
  reply[2], reply[3] = text(taken), text(math.max(first, -taken * interval))
end

for i = 8, #ARGV, 6 do
  local gate, state, rev, newRev, epoch, count = unpack(ARGV, i, i + 5)
  local r = parse(redis.call('HGET', gates, gate))
  local replace = state ~= '' and (not r or r.rev == rev)
  if replace then
    r = {written = text(now), epoch = epoch, count = r and r.epoch == epoch and r.count or 0, rev = newRev, state = state}
  end
  if r and r.epoch == epoch then
    redis.call('HSET', gates, gate, table.concat({r.written, r.epoch, text(r.count + count), r.rev, r.state}, ' '))
  end
  if replace then expire(gates, recordTTL) end
end

local all = redis.call('HGETALL', gates)
for i = 1, #all, 2 do
  local r = parse(all[i + 1])
  if r then
    for _, field in ipairs({all[i], r.state, r.rev, r.epoch, text(r.count), text(now - r.written)}) do
      reply[#reply + 1] = field
    end
  else
    redis.call('HDEL', gates, all[i])
  end
end
return reply
