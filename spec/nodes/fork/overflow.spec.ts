import { fork, start } from 'rx-activity';
import { from, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, flushTasks, ManualStep, createRange, trackPromise } from '../../support/index.ts';

describe('a fork with maxQueued', () => {
  it.each([
    ['reject', ['resolved', 'pending', 'rejected']],
    ['dropOldest', ['resolved', 'rejected', 'pending']],
  ] as const)(
    "with overflow '%s' rejects the send of the discarded record with a 503",
    async (overflow, states) => {
      const { send } = start(fork(new ManualStep().step, { maxParallelTasks: 1, maxQueued: 1, overflow }));
      const sends = createRange(1, 3).map((n) => trackPromise(send(n)));
      await flushTasks();
      expect(sends.map(({ state }) => state)).toEqual(states);
      expect(sends.find(({ error }) => error)?.error).toMatchObject({ name: 'QueueFullError', code: 503 });
    },
  );

  it('has a free slot for a sender that has awaited the previous result', async () => {
    const { send } = start(fork(async (n: number) => n, { maxParallelTasks: 1, maxQueued: 0 }));
    for (const n of createRange(1, 3)) expect(await (await send(n)).result).toEqual([n]);
  });

  it('emits the result of onError at the index of the rejected record in ordered output', async () => {
    const node = fork(async (n: number) => n, {
      maxParallelTasks: 1,
      maxQueued: 1,
      overflow: 'dropOldest',
      output: 'ordered',
      onError: (_, n) => -n,
    });
    expect(await collectValues(of(1, 2, 3, 4).pipe(node))).toEqual([1, -2, -3, 4]);
  });

  it('has an unbounded queue by default', async () => {
    expect(await collectValues(from(createRange(1, 5000)).pipe(fork(async (n) => n)))).toHaveLength(5000);
  });
});
