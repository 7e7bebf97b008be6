import type { LimiterBlocker } from '../scheduling/permit-store.ts';

/** A request for one permit. Without `costs`, no rate or pause applies to it. */
export interface TicketMessage {
  readonly id: string;
  readonly costs: readonly number[] | undefined;
  readonly isBorrowing: boolean;
}

/**
 * The whole state of one process, so that a call that is repeated has no further effect, and the first call after a loss
 * of data restores the lease. JSON turns a concurrency of `Infinity` into `null`.
 */
export interface SyncRequest {
  readonly processId: string;
  readonly channel: string;
  readonly leaseMs: number;
  /** How long the process keeps its position in the queue without another call. */
  readonly waiterTimeoutMs: number;
  readonly maxConcurrency: number;
  readonly rates: readonly { readonly limit: number; readonly perMs: number }[];
  readonly heldCount: number;
  readonly tickets: readonly TicketMessage[];
  /** Tickets that may have been granted, and were not used. */
  readonly refunds: readonly TicketMessage[];
  readonly pauseMs: number | undefined;
  readonly newConcurrency: number | undefined;
}

export interface SyncReply {
  readonly maxConcurrency: number | null;
  /** By ticket id. */
  readonly results: Readonly<Record<string, LimiterBlocker | 'granted'>>;
  /** When a pause or a rate may stop blocking. */
  readonly retryMs?: number;
}

/** The keys of the script. The braces keep them in one slot of a cluster. */
export function getScriptKeys(name: string, rates: SyncRequest['rates']): string[] {
  const rateKeys = rates.map(({ perMs }, index) => `rate:${index}:${perMs}`);
  return ['state', 'concurrency', 'held', 'leases', 'queue', 'waiters', ...rateKeys].map(
    (suffix) => `rx-activity:limiter:{${name}}:${suffix}`,
  );
}

/** Takes a {@link SyncRequest} and returns a {@link SyncReply}, both as JSON. */
export const SYNC_SCRIPT = `
local request = cjson.decode(ARGV[1])
local processId = request.processId
-- state: the pause, the queue's counter and each rate's total. held: permits by process. leases and waiters: expiry
-- times by process. queue: positions by process. Each rate: expiry times by "ticket cost".
local state, concurrency, held, leases, queue, waiters = unpack(KEYS, 1, 6)
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local reply = { results = {} }

local function extendExpiry(key, durationMs)
  durationMs = math.ceil(durationMs)
  if redis.call('PTTL', key) < durationMs then redis.call('PEXPIRE', key, string.format('%d', durationMs)) end
end

local function removeExpired(key)
  local members = redis.call('ZRANGEBYSCORE', key, '-inf', now)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
  return members
end

local function setHeldCount(count)
  if count == 0 then
    redis.call('HDEL', held, processId)
    redis.call('ZREM', leases, processId)
  else
    redis.call('HSET', held, processId, count)
    redis.call('ZADD', leases, now + request.leaseMs, processId)
    extendExpiry(held, request.leaseMs)
    extendExpiry(leases, request.leaseMs)
  end
end

local function leaveQueue()
  redis.call('ZREM', queue, processId)
  redis.call('ZREM', waiters, processId)
end

local function blockUntil(blocker, dueTime)
  reply.retryMs = math.min(reply.retryMs or math.huge, dueTime - now)
  return blocker
end

for _, id in ipairs(removeExpired(leases)) do redis.call('HDEL', held, id) end
for _, id in ipairs(removeExpired(waiters)) do redis.call('ZREM', queue, id) end
setHeldCount(request.heldCount)

-- The result of setConcurrency is stored under the configured value, so that a new configuration replaces it.
local configured = cjson.encode(request.maxConcurrency)
if request.newConcurrency ~= nil then
  redis.call('DEL', concurrency)
  if request.newConcurrency ~= request.maxConcurrency then
    redis.call('HSET', concurrency, configured, cjson.encode(request.newConcurrency))
  end
end
reply.maxConcurrency = cjson.decode(redis.call('HGET', concurrency, configured) or configured)

local pauseEndTime = tonumber(redis.call('HGET', state, 'pauseEndTime')) or 0
if request.pauseMs and now + request.pauseMs > pauseEndTime then
  pauseEndTime = now + request.pauseMs
  redis.call('HSET', state, 'pauseEndTime', pauseEndTime)
end

local stateTtlMs = math.max(request.waiterTimeoutMs, pauseEndTime - now)
for index, rate in ipairs(request.rates) do
  rate.key = KEYS[6 + index]
  rate.total = tonumber(redis.call('HGET', state, rate.key)) or 0
  for _, member in ipairs(removeExpired(rate.key)) do rate.total = rate.total - string.match(member, ' (.+)') end
  -- A ticket of this call has been charged already if the reply to an earlier call was lost.
  for _, tickets in ipairs({ request.refunds, request.tickets }) do
    for _, ticket in ipairs(tickets) do
      local cost = ticket.costs and ticket.costs[index]
      if cost and redis.call('ZREM', rate.key, ticket.id .. ' ' .. cost) == 1 then rate.total = rate.total - cost end
    end
  end
  if redis.call('EXISTS', rate.key) == 0 then rate.total = 0 end
  stateTtlMs = math.max(stateTtlMs, rate.perMs)
end

local function isFull()
  if reply.maxConcurrency == cjson.null then return false end
  local count = 0
  for _, value in ipairs(redis.call('HVALS', held)) do count = count + value end
  return count >= reply.maxConcurrency
end

local function findBlocker(ticket)
  if ticket.costs and now < pauseEndTime then return blockUntil('pause', pauseEndTime) end
  if not ticket.isBorrowing then
    if isFull() then return 'concurrency' end
    if redis.call('ZRANK', queue, processId) > 0 then return #request.rates > 0 and 'rate' or 'concurrency' end
  end
  for index, cost in ipairs(ticket.costs or {}) do
    local rate = request.rates[index]
    local expiryTime = rate.total + cost > rate.limit and redis.call('ZRANGE', rate.key, 0, 0, 'WITHSCORES')[2]
    if expiryTime then return blockUntil('rate', tonumber(expiryTime)) end
  end
end

local function grant(ticket)
  for index, cost in ipairs(ticket.costs or {}) do
    local rate = request.rates[index]
    redis.call('ZADD', rate.key, now + rate.perMs, ticket.id .. ' ' .. cost)
    extendExpiry(rate.key, rate.perMs)
    rate.total = rate.total + cost
  end
  if not ticket.isBorrowing then setHeldCount(request.heldCount + 1) end
  return 'granted'
end

local isWaiting = false
for _, ticket in ipairs(request.tickets) do
  if not ticket.isBorrowing then
    -- An attempt that has started before precedes all new ones.
    local position = redis.call('HINCRBY', state, 'position', 1) - (ticket.costs and 0 or 2 ^ 50)
    redis.call('ZADD', queue, 'LT', position, processId)
    redis.call('ZADD', waiters, now + request.waiterTimeoutMs, processId)
    extendExpiry(queue, request.waiterTimeoutMs)
    extendExpiry(waiters, request.waiterTimeoutMs)
  end
  reply.results[ticket.id] = findBlocker(ticket) or grant(ticket)
  isWaiting = isWaiting or (not ticket.isBorrowing and reply.results[ticket.id] ~= 'granted')
end
if not isWaiting then leaveQueue() end

for _, rate in ipairs(request.rates) do redis.call('HSET', state, rate.key, rate.total) end
extendExpiry(state, stateTtlMs)

local firstId = redis.call('ZRANGE', queue, 0, 0)[1]
if firstId and firstId ~= processId and not isFull() then redis.call('PUBLISH', request.channel, firstId) end
return cjson.encode(reply)
`;
