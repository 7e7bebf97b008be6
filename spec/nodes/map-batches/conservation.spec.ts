import * as fc from 'fast-check';
import { chainNodes, fork, mapBatches, pull, start } from 'rx-activity';
import { expect, it, vi } from 'vitest';
import { createRange, recordNotifications, useVirtualClock } from '../../support/index.ts';

const optional = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const count = (max: number) => fc.integer({ min: 1, max });

const scenarios = fc.record({
  maxSize: count(4),
  maxDelayMs: fc.constantFrom(0, 3),
  maxParallelTasks: count(3),
  maxWeight: optional(count(6)),
  maxQueued: optional(fc.nat(5)),
  maxWaitMs: optional(fc.constant(6)),
  overflow: fc.constantFrom('reject', 'dropOldest'),
  window: optional(count(6)),
  keyCount: optional(count(4)),
  stopOnError: fc.boolean(),
  order: fc.constantFrom('each', 'ordered', 'priority'),
  feed: fc.constantFrom('pull', 'send', 'chain'),
  records: fc.array(
    fc.record({
      gapMs: fc.nat(2),
      durationMs: fc.nat(5),
      weight: fc.nat(4),
      result: fc.constantFrom('value', 'value', 'value', 'error', 'throw'),
      cancelAfterMs: fc.option(fc.nat(6), { nil: undefined, freq: 2 }),
    }),
    { maxLength: 25, size: 'max' },
  ),
});

it('ends each record once, within the limits and in the order of its key', async () => {
  const clock = useVirtualClock();
  const property = fc.asyncProperty(
    scenarios,
    async ({ records, feed, order, keyCount, stopOnError, ...limits }) => {
      const key = keyCount && ((index: number) => index % keyCount);
      const getWeight = (index: number) => records[index]!.weight;
      const batches: number[][] = [];
      let [activeCount, peak] = [0, 0];
      const step = async (indexes: number[]) => {
        batches.push(indexes);
        peak = Math.max(peak, ++activeCount);
        const { durationMs, result } = records[indexes[0]!]!;
        if (durationMs > 0) await clock.after(durationMs);
        activeCount--;
        if (result === 'throw') throw new Error('batch');
        return indexes.map((index) => (records[index]!.result === 'error' ? new Error('record') : index));
      };
      const node = mapBatches(step, {
        ...limits,
        ...(key && { key, perKey: { stopOnError } }),
        weight: limits.maxWeight === undefined ? undefined : getWeight,
        ...(order === 'priority' ? { priority: getWeight } : { output: order }),
        onError: (_, index) => clock.after(1, index),
      });
      const indexes = createRange(0, records.length - 1);
      let outputs: number[];
      if (feed === 'pull') {
        const result = recordNotifications(
          pull(indexes).pipe(
            node,
            fork((index) => clock.after(1, index), { maxParallelTasks: 1 }),
          ),
        );
        await vi.advanceTimersByTimeAsync(1000);
        outputs = result.values;
        expect(result.state).toBe('completed');
        expect(outputs.toSorted((one, other) => one - other)).toEqual(indexes);
      } else {
        const flow = start(
          feed === 'send'
            ? node
            : chainNodes(
                node,
                fork((index) => clock.after(1, index), { maxParallelTasks: 1 }),
              ),
        );
        outputs = recordNotifications(flow.output$).values;
        const results = [];
        for (const [index, { gapMs, cancelAfterMs }] of records.entries()) {
          const controller = new AbortController();
          if (cancelAfterMs !== undefined) setTimeout(() => controller.abort(), cancelAfterMs);
          results.push(flow.sendRequest(index, { signal: controller.signal }).catch(() => index));
          if (gapMs > 0) await vi.advanceTimersByTimeAsync(gapMs);
        }
        const drain = vi.fn();
        void flow.drain().then(drain);
        await vi.advanceTimersByTimeAsync(1000);
        expect(drain).toHaveBeenCalled();
        expect(await Promise.all(results)).toEqual(indexes);
        expect(new Set(outputs).size).toBe(outputs.length);
      }
      const started = batches.flat();
      expect(new Set(started).size).toBe(started.length);
      expect(peak).toBeLessThanOrEqual(limits.maxParallelTasks);
      for (const batch of batches) {
        expect(batch.length).toBeGreaterThan(0);
        expect(batch.length).toBeLessThanOrEqual(limits.maxSize);
        if (key) expect(new Set(batch.map(key)).size).toBe(1);
        if (batch.length > 1)
          expect(batch.reduce((sum, index) => sum + getWeight(index), 0)).toBeLessThanOrEqual(
            limits.maxWeight ?? Infinity,
          );
      }
      const sequences = key ? [...Map.groupBy(started, key).values()] : order === 'priority' ? [] : [started];
      for (const sequence of order === 'ordered' ? [...sequences, outputs] : sequences)
        expect(sequence).toEqual(sequence.toSorted((one, other) => one - other));
      expect(clock.timers()).toBe(0);
    },
  );
  await fc.assert(property, { seed: 15, numRuns: 300 });
});
