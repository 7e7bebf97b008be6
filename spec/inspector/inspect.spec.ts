import * as fc from 'fast-check';
import {
  createMonitor,
  DefinitionError,
  fork,
  iterative,
  parallel,
  pull,
  start,
  type Stats,
} from 'rx-activity';
import { inspect, type InspectOptions } from 'rx-activity/inspector';
import { from, lastValueFrom, map, of, range, timer, VirtualTimeScheduler } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { sampling } from '../properties/settings.ts';
import { flushTasks, ManualStep, throwValue, RetentionTracker } from '../support/index.ts';

function createFixture(options?: InspectOptions) {
  const monitor = createMonitor();
  const scheduler = new VirtualTimeScheduler();
  const wait = (ms: number) => timer(ms, scheduler);
  return { ...inspect(monitor, options), monitor, scheduler, wait, nodeOptions: { monitor, scheduler } };
}

const noop = () => undefined;

describe('inspect', () => {
  it('records the end of a run whose error has a getter that throws', async () => {
    const { snapshot, monitor } = createFixture();
    const error = Object.defineProperty(new Error(), 'message', { get: () => throwValue('no') });
    await lastValueFrom(of(1).pipe(fork(() => throwValue(error), { monitor, onError: () => 0 })));
    expect(snapshot().runs).toMatchObject([{ status: 'failed', error: 'Error: [Unreadable]' }]);
  });

  it('records the slot and times of each run, and the queue length', () => {
    const { snapshot, nodeOptions, scheduler, wait } = createFixture();
    of(30, 10, 50)
      .pipe(fork(wait, { name: 'wait', maxParallelTasks: 2, ...nodeOptions }))
      .subscribe();
    scheduler.flush();

    const { runs, nodes, durationMs, bucketMs } = snapshot();
    expect(durationMs).toBe(60);
    expect(runs).toMatchObject([
      { node: 'wait', arrival: 1, slot: 1, start: 0, end: 10, status: 'completed' },
      { node: 'wait', arrival: 0, slot: 0, start: 0, end: 30, status: 'completed' },
      { node: 'wait', arrival: 2, slot: 1, start: 10, end: 60, status: 'completed' },
    ]);
    expect(nodes).toMatchObject([
      { completed: 3, peakRunning: 2, peakWaiting: 3, busyMs: 90, longestMs: 50 },
    ]);
    expect([0, 9, 11, 60].map((ms) => nodes[0]!.waitingOverTime[ms / bucketMs])).toEqual([3, 1, 0, 0]);
  });

  it('matches the monitor stats, and never assigns a slot to two overlapping runs', async () => {
    const pages = fc.array(fc.array(fc.integer({ min: 1, max: 20 }), { maxLength: 8 }), { maxLength: 5 });
    const property = fc.property(
      pages,
      fc.constantFrom(-1, 1, 3),
      fc.nat(60),
      (input, maxConcurrency, stopAt) => {
        const { snapshot, nodeOptions, monitor, scheduler, wait } = createFixture();
        let stats!: Stats;
        monitor.stats$.subscribe((latest) => (stats = latest));
        const step = ([ms]: number[]) => wait(ms!).pipe(map(() => ms! % 5 || throwValue(new Error('five'))));
        const node = parallel(step, { maxConcurrency, reentrant: true, onError: noop, ...nodeOptions });
        const [stopped] = [1, 2].map(() => from(input).pipe(node).subscribe());
        scheduler.schedule(() => stopped!.unsubscribe(), stopAt);
        scheduler.flush();

        const { runs, nodes, invocations } = snapshot();
        expect(nodes).toMatchObject(input.length === 0 ? [] : [stats]);
        expect(invocations.map(({ isOpen }) => isOpen)).toEqual([...input, ...input].map(() => false));
        expect(invocations.reduce((sum, span) => sum + span.runs, 0)).toBe(runs.length);
        const freeFrom: number[] = [];
        for (const { slot, start, end } of runs) {
          expect(slot).toBeLessThan(nodes[0]!.peakRunning);
          expect(start).toBeGreaterThanOrEqual(freeFrom[slot] ?? 0);
          freeFrom[slot] = end;
        }
      },
    );
    await fc.assert(property, { seed: sampling.seed, numRuns: sampling.runs });
  });

  it('records invocations, with their runs and failures', () => {
    const { snapshot, nodeOptions, scheduler, wait } = createFixture();
    const step = ([ms]: number[]) => (ms === 0 ? throwValue(new Error('none')) : wait(ms!));
    of([5, 0, 5], [7])
      .pipe(iterative(step, { name: 'page', onError: noop, ...nodeOptions }))
      .subscribe();
    scheduler.flush();
    expect(snapshot().invocations).toEqual([
      { node: 'page', invocation: 0, start: 0, end: 10, runs: 3, failed: 1, isOpen: false },
      { node: 'page', invocation: 1, start: 10, end: 17, runs: 1, failed: 0, isOpen: false },
    ]);
  });

  it('groups errors by node, effect and message', () => {
    const { snapshot, nodeOptions, scheduler } = createFixture();
    const options = { maxParallelTasks: 2, maxQueued: 0, retry: { count: 2, delayMs: 5 }, onError: noop };
    range(3)
      .pipe(fork(() => throwValue(new TypeError('no')), { ...options, ...nodeOptions }))
      .subscribe();
    scheduler.flush();

    const { errors, nodes, runs } = snapshot();
    expect(errors).toMatchObject([
      { effect: 'refused', count: 1, message: expect.stringMatching(/^QueueFullError: /) as string },
      { effect: 'retried', count: 4, message: 'TypeError: no', first: 0, last: 5 },
      { effect: 'failed', count: 2, message: 'TypeError: no', first: 10, last: 10 },
    ]);
    expect(errors[2]!.stack).toContain('inspect.spec.ts');
    expect(nodes).toMatchObject([{ failed: 3, retries: 4 }]);
    expect(runs[0]).toMatchObject({ status: 'failed', attempts: 3, error: 'TypeError: no' });
  });

  it.each([
    ['plain words', 'plain words'],
    [undefined, 'undefined'],
    [null, 'null'],
    [404, '404'],
    [{ message: 'a look-alike' }, 'a look-alike'],
    [Object.create(null), 'an object'],
    [new Error('x'.repeat(1000)), `Error: ${'x'.repeat(300)}…`],
  ])('formats any thrown value (%#)', (thrown, message) => {
    const { snapshot, nodeOptions } = createFixture();
    of([1])
      .pipe(iterative(() => throwValue(thrown), { onError: noop, ...nodeOptions }))
      .subscribe();
    expect(snapshot().errors).toMatchObject([{ message }]);
  });

  it('includes active runs in a snapshot, which later events do not mutate', async () => {
    const { snapshot, monitor } = createFixture();
    const manualStep = new ManualStep<number[]>();
    void start(iterative(manualStep.step, { monitor })).send([1, 2]);
    const firstSnapshot = snapshot();
    const copy = structuredClone(firstSnapshot);
    await manualStep.finishAll();
    expect(firstSnapshot).toEqual(copy);
    expect(firstSnapshot).toMatchObject({
      runs: [{ status: 'running' }],
      nodes: [{ running: 1, waiting: 1 }],
      invocations: [{ isOpen: true }],
    });
  });

  it('extends a hung run to the current time, but not an idle flow', async () => {
    const now = vi.spyOn(performance, 'now').mockReturnValue(0);
    onTestFinished(() => now.mockRestore());
    const { snapshot, monitor } = createFixture();
    const manualStep = new ManualStep<number[]>();
    void start(iterative(manualStep.step, { monitor })).send([1]);
    now.mockReturnValue(5000);
    expect(snapshot().runs).toMatchObject([{ status: 'running', start: 0, end: 5000 }]);
    await manualStep.finishAll();
    now.mockReturnValue(9000);
    expect(snapshot().durationMs).toBe(5000);
  });

  it('does not extend active runs in virtual time', () => {
    const { snapshot, nodeOptions, wait } = createFixture();
    void start(iterative(() => wait(10), nodeOptions)).send([1]);
    expect(snapshot().runs).toMatchObject([{ status: 'running', end: 0 }]);
  });

  it('records only between inspect and stop', async () => {
    const monitor = createMonitor();
    const manualStep = new ManualStep<number[]>();
    void start(iterative(manualStep.step, { monitor })).send([1, 2, 3]);
    const { snapshot, stop } = inspect(monitor);
    await manualStep.finish([1], [2]);
    stop();
    await manualStep.finishAll();
    expect(snapshot().nodes).toMatchObject([{ completed: 2, timedRuns: 1, waiting: 0, running: 1 }]);
  });

  it('distinguishes the branches sent by two attempts of one run', async () => {
    const { snapshot, monitor } = createFixture();
    const manualStep = new ManualStep();
    const inner = fork(manualStep.step, { monitor });
    const outer = fork(
      async (_: string, { send, provenance }) => {
        await send(inner, provenance.attempt);
        if (provenance.attempt === 1) throw new Error('again');
      },
      { retry: { count: 1 } },
    );
    void start(outer).send('once');
    await manualStep.finish(2);
    expect(snapshot().runs).toMatchObject([
      { arrival: 1, status: 'completed' },
      { arrival: 0, status: 'running' },
    ]);
  });

  it('subscribes once to each of several monitors', () => {
    const [first, second] = [createMonitor(), createMonitor()];
    const { snapshot } = inspect([first, second, first]);
    of([1, 2])
      .pipe(
        iterative(String, { name: 'one', monitor: first }),
        iterative(String, { name: 'other', monitor: second }),
      )
      .subscribe();
    expect(snapshot().nodes).toMatchObject([
      { name: 'one', completed: 2 },
      { name: 'other', completed: 2 },
    ]);
  });

  it('throws for invalid arguments', () => {
    const monitor = createMonitor();
    expect(() => inspect(monitor.events$ as never)).toThrow(/must be a monitor from createMonitor\(\)/);
    expect(() => inspect(undefined as never)).toThrow(DefinitionError);
    expect(() => inspect(monitor, { maxRuns: 0 })).toThrow('maxRuns must be an integer of 1 or more');
    expect(() => inspect(monitor).toHtml('Import' as never)).toThrow('the options must be an object');
  });
});

describe("an inspector's memory", () => {
  it('retains the last maxRuns runs, and exact totals', () => {
    const { snapshot, nodeOptions, toHtml } = createFixture({ maxRuns: 3 });
    of('abcdefgh'.split('')).pipe(iterative(String, nodeOptions)).subscribe();
    expect(snapshot()).toMatchObject({
      runs: [{ partition: 5 }, { partition: 6 }, { partition: 7 }],
      runsLeftOut: 5,
      nodes: [{ completed: 8 }],
    });
    expect(toHtml()).toContain('The first 5 runs are counted but not drawn');
  });

  it('preserves a short queue peak in a year-long recording', () => {
    const { snapshot, nodeOptions, scheduler, wait } = createFixture();
    const { send } = start(parallel(([ms]: number[]) => wait(ms!), { maxConcurrency: 1, ...nodeOptions }));
    void send([1, 1, 1, 1, 365 * 86_400_000]);
    scheduler.flush();
    const [first, ...later] = snapshot().nodes[0]!.waitingOverTime;
    expect([first, Math.max(...later)]).toEqual([5, 0]);
    expect(later.length).toBeLessThan(2048);
  });

  it('groups the names and messages beyond its limits, with exact counts', () => {
    const { snapshot, nodeOptions } = createFixture();
    for (let index = 0; index < 1500; index++) {
      const node = iterative(() => throwValue(new Error(`${index}`)), {
        name: `${index}`,
        onError: noop,
        ...nodeOptions,
      });
      of([index]).pipe(node).subscribe();
    }
    const { nodes, errors, invocations } = snapshot();
    expect([nodes.length, errors.length, invocations.length]).toEqual([1001, 201, 1000]);
    expect(nodes.at(-1)).toMatchObject({ name: '(others)', failed: 500 });
    expect(errors.at(-1)).toMatchObject({ message: '(others)', count: 1300 });
  });

  it('retains no input and no error', async () => {
    const { snapshot, monitor } = createFixture();
    const tracker = new RetentionTracker();
    const step = () => Promise.reject(tracker.track(new Error('kept?')));
    await lastValueFrom(of(tracker.track({})).pipe(fork(step, { onError: () => 0, monitor })));
    expect(await tracker.countRetained()).toBe(0);
    expect(snapshot().errors).toHaveLength(1);
  });

  it('is bounded over 100,000 runs and invocations', async () => {
    const { snapshot, monitor } = createFixture({ maxRuns: 1000 });
    const measureHeap = async (count: number) => {
      await lastValueFrom(
        pull(Array.from({ length: count }, () => [0])).pipe(iterative(String, { monitor })),
      );
      await flushTasks();
      globalThis.gc!();
      return process.memoryUsage().heapUsed;
    };
    const before = await measureHeap(10_000);
    expect((await measureHeap(100_000)) - before).toBeLessThan(1_000_000);
    expect(snapshot().nodes).toMatchObject([{ completed: 110_000, invocations: 110_000 }]);
  });
});
