import { arbitraries, checkFlow, eventsOf, laws } from 'rx-activity/testing';
import { describe, expect, it } from 'vitest';
import { createCursorJob, type CursorFault } from './faulty/cursor-job.ts';
import { createChunker, type ChunkerFault } from './faulty/chunker.ts';
import { createPool, type PoolFault } from './faulty/pool.ts';
import { expectViolation } from './expect-violation.ts';

const sampling = { seed: 1, runs: 300 };

/** `faults` maps each fault to the law that it violates. */
function testFaults<Fault extends string>(
  check: (fault?: Fault) => Promise<void>,
  faults: Record<Fault, string>,
) {
  it('satisfies every law without a fault', () => check());

  it.each(Object.keys(faults) as Fault[])('fails with a small counterexample when it %s', async (fault) => {
    const { law, trace, message } = await expectViolation(check(fault));
    expect(law, message).toBe(faults[fault]);
    expect(trace.items.length, message).toBeLessThanOrEqual(5);
    expect(eventsOf(trace).length, message).toBeLessThanOrEqual(20);
  });
}

describe('a pool of two slots', () => {
  testFaults<PoolFault>(
    (fault) =>
      checkFlow((work, kit) => createPool(work, kit, 2, fault), {
        ...sampling,
        failures: true,
        unsubscribes: true,
        laws: [
          laws.conservation(),
          laws.bound(2),
          laws.noIdleSlot(2),
          laws.order(),
          laws.isolation(),
          laws.quietEnd(),
        ],
      }),
    {
      'starts one too many': 'bound',
      'starts one too few': 'no idle slot',
      'takes the newest first': 'order',
      'keeps the slot of a failed run': 'no hang',
      'frees the slot of a failed run twice': 'bound',
      'refills only when all have ended': 'no idle slot',
      'overwrites the waiting input': 'conservation',
      'completes with the source': 'conservation',
      'misses a source that completes when idle': 'no hang',
      'swallows errors': 'conservation',
      'runs an input twice': 'conservation',
      'emits before the work is done': 'conservation',
      'does not abort on a stop': 'quiet end',
      'drains the queue after a stop': 'quiet end',
      'leaves its interval running': 'quiet end',
      'stays subscribed to the source': 'quiet end',
      'starts in the async context of the last run': 'isolation',
    },
  );
});

describe('a chunked run between two hooks', () => {
  testFaults<ChunkerFault>(
    (fault) =>
      checkFlow((work, kit) => createChunker(work, kit, fault), {
        ...sampling,
        input: arbitraries.pages(),
        laws: [laws.provenance(), laws.drain(), laws.outputOrder()],
      }),
    {
      'drops the short last chunk': 'drain',
      'assigns the tokens round-robin': 'provenance',
      'collects results in completion order': 'output order',
      'does not wait for initialize': 'drain',
      'initializes for each chunk': 'drain',
      'finalizes after the first chunk to end': 'drain',
      'does not wait for finalize': 'drain',
      'keeps the results of the page before': 'drain',
    },
  );
});

describe('a job that persists a cursor', () => {
  testFaults<CursorFault>(
    (fault) =>
      checkFlow((work, kit) => createCursorJob(work, kit, fault), {
        seed: 1,
        runs: 30,
        maxInputs: 5,
        crashes: 'replayed',
        laws: [laws.resume()],
      }),
    {
      'saves before it emits': 'resume',
      'saves the cursor past an active run': 'resume',
      'skips an id on resume': 'resume',
    },
  );
});
