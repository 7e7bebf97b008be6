// Enforces a quota of requests and one of tokens, in sliding windows over arrival times, with no tolerance.
import { sum } from '../support/workloads.ts';
import { serve } from './server-process.ts';

export const WINDOW_MS = 1_000;
export const REQUEST_LIMIT = 100;
export const TOKEN_LIMIT = 10_000;

export interface QuotaReport {
  readonly acceptedCount: number;
  readonly rejectedCount: number;
  /** The share of the tighter quota that was used. */
  readonly utilization: number;
}

interface Arrival {
  readonly time: number;
  readonly tokenCount: number;
}

const exceedsQuota = (arrivals: readonly Arrival[]): boolean =>
  arrivals.length > REQUEST_LIMIT || sum(arrivals.map(({ tokenCount }) => tokenCount)) > TOKEN_LIMIT;

/**
 * Each accepted request is paired with the first later one that cannot share a window with it. At full utilization
 * they are `WINDOW_MS` apart. A count over the whole run would instead depend on where in a window the run ends.
 */
function getUtilization(accepted: readonly Arrival[]): number {
  const intervals = accepted.flatMap((first, firstIndex) => {
    const next = accepted.find((_, index) => exceedsQuota(accepted.slice(firstIndex, index + 1)));
    return next === undefined ? [] : next.time - first.time;
  });
  return (WINDOW_MS * intervals.length) / sum(intervals);
}

if (import.meta.main) {
  const accepted: Arrival[] = [];
  let rejectedCount = 0;
  await serve(({ pathname, searchParams }, respond) => {
    if (pathname === '/report') {
      const report: QuotaReport = {
        acceptedCount: accepted.length,
        rejectedCount,
        utilization: getUtilization(accepted),
      };
      return respond(200, report);
    }
    const arrival = { time: performance.now(), tokenCount: Number(searchParams.get('tokens')) };
    if (exceedsQuota([...accepted.filter(({ time }) => time > arrival.time - WINDOW_MS), arrival])) {
      rejectedCount++;
      return respond(429);
    }
    accepted.push(arrival);
    respond(200, arrival.tokenCount);
  });
}
