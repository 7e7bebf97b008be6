import type { Limiter, LimiterStats } from 'rx-activity';

export function getStats(limiter: Limiter<never>): LimiterStats {
  let stats!: LimiterStats;
  limiter.stats$.subscribe((value) => (stats = value)).unsubscribe();
  return stats;
}
