#!lua name=ledger
-- Reserve and Commit for Redis and Valkey, in as few commands as the job allows: four each.
--
-- prices           a hash: "m:MODEL" is its ratios (model, cache, completion), and "g:GROUP" is the group's ratio
-- expiries         a sorted set of the open holds, by when they expire
-- the account key  balance, held and group
-- the hold key     the account and the request id. It is the reservation id too, and it remembers both answers.
--
-- It is spared some of quotad's work: it checks no token, trusts the caller's clock and counts, prices in doubles,
-- and makes no reservation id and no receipt.

local ACCOUNT = '<dds'
-- Settled, the answer (2 numbers), the request (2), the pinned ratios (4), the model.
local HOLD = '<Bdddddddds'
-- Settled, the answer (3 numbers), the usage (3).
local SETTLED = '<Bdddddd'
local ANSWER_SECONDS = '600'

local function charge(input, cached, output, model_ratio, cache_ratio, completion_ratio, group_ratio)
  local cost = (input + cached * cache_ratio + output * completion_ratio) * model_ratio * group_ratio
  return cost > 0 and math.max(math.floor(cost + 0.5), 1) or 0
end

-- Keys: hold, account. Arguments: model, input, output limit, expiry time. Returns held and available.
local function reserve(keys, args)
  local model, input, output = args[1], tonumber(args[2]), tonumber(args[3])
  local found = redis.call('MGET', keys[1], keys[2])
  if found[1] then
    if found[1]:byte() == 1 then return redis.error_reply('ALREADY_SETTLED') end
    local _, hold, available, first_input, first_output, _, _, _, _, first_model = struct.unpack(HOLD, found[1])
    if first_input == input and first_output == output and first_model == model then return {hold, available} end
    return redis.error_reply('REQUEST_CONFLICT')
  end
  if not found[2] then return redis.error_reply('UNKNOWN_ACCOUNT') end
  local balance, held, group = struct.unpack(ACCOUNT, found[2])

  local ratios = redis.call('HMGET', 'prices', 'm:' .. model, 'g:' .. group)
  if not (ratios[1] and ratios[2]) then return redis.error_reply('UNKNOWN_MODEL') end
  local model_ratio, cache_ratio, completion_ratio = struct.unpack('<ddd', ratios[1])
  local group_ratio = struct.unpack('<d', ratios[2])
  local hold = charge(input, 0, output, model_ratio, cache_ratio, completion_ratio, group_ratio)
  local available = balance - held - hold
  if available < 0 then return redis.error_reply('INSUFFICIENT_QUOTA') end

  redis.call('MSET', keys[2], struct.pack(ACCOUNT, balance, held + hold, group), keys[1], struct.pack(
    HOLD, 0, hold, available, input, output, model_ratio, cache_ratio, completion_ratio, group_ratio, model))
  redis.call('ZADD', 'expiries', args[4], keys[1])
  return {hold, available}
end

-- Keys: hold, account. Arguments: input, cached, output. Returns charged, adjustment and available.
local function commit(keys, args)
  local input, cached, output = tonumber(args[1]), tonumber(args[2]), tonumber(args[3])
  local found = redis.call('MGET', keys[1], keys[2])
  if not found[1] then return redis.error_reply('UNKNOWN_RESERVATION') end
  if found[1]:byte() == 1 then
    local _, charged, adjustment, available, first_input, first_cached, first_output = struct.unpack(SETTLED, found[1])
    if first_input == input and first_cached == cached and first_output == output then
      return {charged, adjustment, available}
    end
    return redis.error_reply('SETTLEMENT_CONFLICT')
  end
  local _, hold, _, _, _, model_ratio, cache_ratio, completion_ratio, group_ratio = struct.unpack(HOLD, found[1])
  local charged = charge(input, cached, output, model_ratio, cache_ratio, completion_ratio, group_ratio)
  local balance, held, group = struct.unpack(ACCOUNT, found[2])
  balance, held = balance - charged, held - hold

  redis.call('SET', keys[2], struct.pack(ACCOUNT, balance, held, group))
  redis.call('SET', keys[1], struct.pack(SETTLED, 1, charged, charged - hold, balance - held, input, cached, output),
    'EX', ANSWER_SECONDS)
  redis.call('ZREM', 'expiries', keys[1])
  return {charged, charged - hold, balance - held}
end

redis.register_function('reserve', reserve)
redis.register_function('commit', commit)
