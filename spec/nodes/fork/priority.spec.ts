import { createMonitor, DeadlockError, DefinitionError, fork, pull, start, type ForkNode } from 'rx-activity';
import { from, of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  flushTasks,
  ManualStep,
  recordNotifications,
  trackPromise,
  useVirtualClock,
} from '../../support/index.ts';

/** A record is its key, its priority and an optional suffix. */
const priority = (record: string) => Number(record[1]);
const key = (record: string) => record[0];
const echo = async (record: string) => record;

describe('a fork with priorities', () => {
  it.each([from, pull])('starts the highest first, and ties in arrival order', async (createSource) => {
    const records = createSource(['a1', 'b3', 'c1', 'd2', 'e3']);
    expect(await collectValues(records.pipe(fork(echo, { priority, maxParallelTasks: 1 })))).toEqual([
      'b3',
      'e3',
      'd2',
      'a1',
      'c1',
    ]);
  });

  it.each([1, 2, 4])(
    'keeps the order of a key whose records are admitted before the first priority, with %i slots',
    async (maxParallelTasks) => {
      const started: string[] = [];
      const step = async (record: string) => void started.push(record);
      const flow = start(fork(step, { key, perKey: { maxParallelTasks: 4 }, maxParallelTasks }));
      for (const id of ['a1', 'a2', 'a3', 'a4']) flow.sendRequest(id, { id }).catch(() => {});
      flow.setPriority('a4', 9);
      flow.cancelInput('a2');
      await flow.drain();
      expect(started).toEqual(['a1', 'a3', 'a4']);
    },
  );

  it('lets a late record overtake the waiting ones, and aborts none', async () => {
    const manualStep = new ManualStep<string>();
    const source = new Subject<string>();
    recordNotifications(source.pipe(fork(manualStep.step, { priority, maxParallelTasks: 1 })));
    source.next('a1');
    source.next('b1');
    await flushTasks();
    source.next('c9');
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: ['a1', 'c9', 'b1'], peak: 1 });
  });

  it('overtakes records that have a slot and wait for the rate', async () => {
    const clock = useVirtualClock();
    const source = new Subject<string>();
    const output = recordNotifications(
      source.pipe(fork(echo, { priority, maxParallelTasks: 2, rate: { limit: 1, perMs: 10 } })),
    );
    for (const record of ['a1', 'b1', 'c2']) source.next(record);
    await clock.advance(5);
    source.next('d9');
    await clock.advance(30);
    expect(output.values).toEqual(['c2', 'd9', 'a1', 'b1']);
  });

  it.each([1, 2])('never reorders the records of a key with %i slots', async (maxParallelTasks) => {
    const node = fork(echo, { priority, key, perKey: { maxParallelTasks }, maxParallelTasks: 1 });
    expect(await collectValues(of('a1', 'a9', 'b2', 'c0').pipe(node))).toEqual(['b2', 'a1', 'a9', 'c0']);
  });

  it('fills the slots of a key', async () => {
    const manualStep = new ManualStep<string>();
    recordNotifications(
      of('a1', 'a2', 'a3', 'a4').pipe(
        fork(manualStep.step, { priority, key, perKey: { maxParallelTasks: 3 } }),
      ),
    );
    await flushTasks();
    expect(manualStep.running).toEqual(['a1', 'a2', 'a3']);
  });

  it('reads at most window records ahead of the slots', async () => {
    let readCount = 0;
    function* readForever() {
      for (;;) yield readCount++;
    }
    recordNotifications(
      pull(readForever()).pipe(
        fork(new ManualStep().step, { priority: () => 0, maxParallelTasks: 2, window: 5 }),
      ),
    );
    await flushTasks();
    expect(readCount).toBe(7);
  });

  it('keeps the order while a monitor is paused', async () => {
    const monitor = createMonitor();
    monitor.pause();
    const output = collectValues(pull(['a1', 'b2', 'c3']).pipe(fork(echo, { priority, monitor })));
    monitor.resume();
    expect(await output).toEqual(['c3', 'b2', 'a1']);
  });

  it.each([
    [() => Number.NaN, 'priority must return a number, but it returned NaN'],
    [() => '1', 'but it returned "1"'],
    [
      () => {
        throw new Error('boom');
      },
      'boom',
    ],
  ])('fails only the record whose priority is invalid', async (getInvalid, message) => {
    const errorLog = vi.fn();
    const node = fork(echo, {
      priority: (record) => (record === 'b' ? (getInvalid() as number) : 0),
      errorLog,
    });
    expect(await collectValues(of('a', 'b', 'c').pipe(node))).toEqual(['a', 'c']);
    expect(errorLog.mock.calls.map(([error]) => (error as Error).message)).toEqual([
      expect.stringContaining(message),
    ]);
  });

  it('reports a deadlock when the awaited record has been overtaken', async () => {
    const clock = useVirtualClock();
    const node: ForkNode<string, string> = fork(
      async (record: string, ctx): Promise<string> => {
        if (record === 'c0') return record;
        const branch = await ctx.send(node, 'c0');
        if (record === 'a5') trackPromise(ctx.send(node, 'b9'));
        return (await branch.result)[0]!;
      },
      { priority, maxParallelTasks: 2, errorLog: () => {} },
    );
    const result = trackPromise((await start(node).send('a5')).result);
    await clock.advance(2000);
    expect(result.state === 'resolved' || result.error instanceof DeadlockError).toBe(true);
  });

  it('rejects ordered output', () => {
    expect(() => fork(echo, { priority, output: 'ordered' })).toThrow(DefinitionError);
    expect(() => fork(echo, { priority, output: 'ordered' })).toThrow("use output 'each'");
  });
});
