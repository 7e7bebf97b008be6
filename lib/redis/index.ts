export { createRedisLimiter, type RedisLimiterOptions } from './create-redis-limiter.ts';
