import { start } from 'rx-activity';
import { activity, outputPin, type ActionContext, type ParallelOptions } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import { createRange } from '../../support/index.ts';
import {
  createTokens,
  runToCompletion,
  createEmitBody,
  createThrower,
  forwardInts,
  Int,
  subscribeToGraph,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

type Kind = 'parallel' | 'iterative';
const KINDS = ['parallel', 'iterative'] as const;

/** Routes the input to `work` in each partition, and the aggregate to `sink`. */
const createExpansionGraph = (kind: Kind, options: ParallelOptions, work: (c: ActionContext) => unknown) =>
  activity('job', (a) => {
    a.inputPin(Int, (n) => n.flow('each')).action('sink', recorder.recordFiring);
    a[kind](
      'each',
      Int,
      (b) =>
        b
          .inputPin(Int, (n) => n.flow('work'))
          .action('work', work, connectOutputPin)
          .outputPin(Int)
          .flow(Int, 'sink'),
      { ...recorder.hooks, ...options },
    );
  });

describe.for(KINDS)('a %s node', (kind) => {
  it('runs its body once for each chunk', async () => {
    await runToCompletion(
      createExpansionGraph(kind, { chunkSize: 5 }, recorder.recordFiring),
      Array<number>(100).fill(1),
    );
    expect(recorder.getInts('work')).toEqual(Array(20).fill([1, 1, 1, 1, 1]));
  });

  it('starts its initial node in each partition, and emits control once', async () => {
    await runToCompletion(
      activity('job', (a) => {
        a.inputPin(Int, (n) => n.flow('each')).action('last', recorder.recordFiring);
        a[kind]('each', Int, (b) =>
          b
            .inputPin(Int)
            .initial((n) => n.controlFlow('inside'))
            .action('inside', recorder.recordFiring)
            .controlFlow('last'),
        );
      }),
      createRange(0, 9),
    );
    expect(recorder.firingOrder).toEqual([...Array<string>(10).fill('inside'), 'last']);
  });

  it('with no tokens runs both hooks and no partition, and emits control', async () => {
    await runToCompletion(
      activity('job', (a) => {
        a.initial((n) => n.controlFlow('gen')).action('last', recorder.recordFiring);
        a.action('gen', createEmitBody(), (n) => n.flow(Int, 'each', { weight: 0 }));
        a[kind](
          'each',
          Int,
          (b) =>
            b
              .inputPin(Int, (n) => n.flow('work'))
              .action('work', recorder.recordFiring)
              .controlFlow('last'),
          recorder.hooks,
        );
      }),
    );
    expect([recorder.firingOrder, recorder.hookCounts]).toEqual([['last'], '1/1']);
  });

  it.for([
    [{}, [[1], [2]], '2/2'],
    [{ reentrant: true }, [[2], [1]], '2/2'],
    [{ interleave: true }, [[1, 2]], '1/1'],
  ] as const)(
    'with %j emits, for a blocked and a later arrival, %j',
    async ([options, output, hookCounts]) => {
      const run = await subscribeToGraph(createExpansionGraph(kind, options, recorder.createBlockingBody(1)));
      await run.sendValues(1);
      await run.sendValues(2);
      await recorder.release(1);
      expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([output, hookCounts]);
    },
  );

  it('does not keep an idle interleaved invocation open', async () => {
    await runToCompletion(createExpansionGraph(kind, { interleave: true }, forwardInts), [1], [2]);
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[[1], [2]], '2/2']);
  });

  it('does not finalize a failed invocation, and starts the next with no leftover state', async () => {
    const error = new Error('one');
    const work = (c: ActionContext) => (c.tokens(Int)[0] === 1 ? createThrower(error)() : forwardInts(c));
    const flow = start(createExpansionGraph(kind, { interleave: true }, work));
    await expect(flow.send(createTokens(5, 1))).rejects.toBe(error);
    expect(recorder.hookCounts).toBe('1/0');
    await flow.send(createTokens(2));
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[[2]], '2/1']);
    flow.stop();
  });

  it('disposes each completed partition while the invocation stays open', async () => {
    const undisposed = new Set<number>();
    const work = (c: ActionContext) => {
      const value = c.tokens(Int)[0]!;
      undisposed.add(value);
      c.onDispose(() => void undisposed.delete(value));
      return recorder.createBlockingBody(value)(c);
    };
    const run = await subscribeToGraph(
      createExpansionGraph(
        kind,
        { interleave: true, ...(kind === 'parallel' && { maxConcurrency: 1 }) },
        work,
      ),
    );
    await run.sendValues(0);
    for (const value of createRange(1, 64)) {
      await run.sendValues(value);
      await recorder.release(value - 1);
      expect([[...undisposed], recorder.countFirings('sink')]).toEqual([[value], 0]);
    }
    await recorder.release(64);
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[createRange(0, 64)], '1/1']);
  });

  it('shares no inner invocation between its partitions', async () => {
    const graph = activity('job', (a) => {
      a.inputPin(Int, (n) => n.flow('outer'));
      a[kind](
        'outer',
        Int,
        (outer) =>
          outer
            .inputPin(Int, (n) => n.flow('inner'))
            .parallel(
              'inner',
              Int,
              (b) =>
                b
                  .inputPin(Int, (n) => n.flow('work'))
                  .action('work', recorder.createBlockingBody(), connectOutputPin)
                  .outputPin(Int)
                  .flow(Int, 'sink'),
              { interleave: true, ...recorder.hooks },
            )
            .action('sink', recorder.recordFiring),
        { chunkSize: 2 },
      );
    });
    await runToCompletion(graph, [1, 2, 3, 4]);
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([
      [createRange(1, 2), createRange(3, 4)],
      '2/2',
    ]);
  });
});

describe('interleaved arrivals', () => {
  it.for<[Kind, ParallelOptions, number]>([
    ['parallel', { waitForAny: true }, 4],
    ['parallel', { waitForAny: true, maxConcurrency: 2 }, 4],
    ['iterative', { waitForAny: true }, 1],
    ['iterative', {}, 1],
  ])(
    'into %s with %j are chunked separately, each with its own common input',
    async ([kind, options, startedCount]) => {
      const run = await subscribeToGraph(
        activity('job', (a) => {
          a.inputPin(Int, (n) => n.flow('each'))
            .inputPin(Text, (n) => n.flow('each', { weight: options.waitForAny ? 1 : 0 }))
            .action('sink', recorder.recordFiring);
          a[kind](
            'each',
            Int,
            (b) =>
              b
                .interleave()
                .inputPin(Int, (n) => n.flow('work'))
                .inputPin(Text, (n) => n.flow('common'))
                .action('work', recorder.createBlockingBody(1), connectOutputPin)
                .action('common', recorder.recordFiring)
                .outputPin(Int)
                .flow(Int, 'sink'),
            { chunkSize: 2, ...recorder.hooks, ...options },
          );
        }),
      );
      await run.sendValues(1, 2, 3, 'first');
      await run.sendValues(4, 5, 6);
      expect(recorder.countFirings('work')).toBe(startedCount);
      await recorder.release(1);
      expect(recorder.getInts('work')).toEqual([[1, 2], [3], [4, 5], [6]]);
      expect(recorder.getTexts('common')).toEqual([['first'], ['first']]);
      expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[createRange(1, 6)], '1/1']);
    },
  );

  it('wait for onFinalize and for the routing of the output, then start a new invocation', async () => {
    const guard = async (value: number) => (value === 1 && (await recorder.createWait('guard')()), true);
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .parallel('each', Int, (b) =>
            b
              .interleave()
              .onInitialize(recorder.hooks.onInitialize)
              .onFinalize(() => recorder.createWait('finalize')().then(recorder.hooks.onFinalize))
              .inputPin(Int, (n) => n.flow(outputPin(Int)))
              .outputPin(Int)
              .flow(Int, 'sink', { guard }),
          )
          .action('sink', recorder.recordFiring),
      ),
    );
    await run.sendValues(1);
    await run.sendValues(2);
    expect(recorder.hookCounts).toBe('1/0');
    await recorder.release('finalize');
    expect(recorder.hookCounts).toBe('1/1');
    await recorder.release('guard');
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[[1], [2]], '2/2']);
  });

  it('join an invocation that is still initializing', async () => {
    const onInitialize = () => recorder.createWait('initialize')().then(recorder.hooks.onInitialize);
    const run = await subscribeToGraph(
      createExpansionGraph('iterative', { interleave: true, onInitialize }, recorder.createBlockingBody()),
    );
    await run.sendValues(1);
    await run.sendValues(2);
    expect(recorder.firingOrder).toEqual([]);
    await recorder.release('initialize');
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[[1, 2]], '1/1']);
  });

  it('end at a final in an iterative body, and a later arrival starts a new invocation', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .iterative(
            'each',
            Int,
            (b) =>
              b
                .interleave()
                .inputPin(Int, (n) => n.flow('work'))
                .action('work', recorder.recordFiring, (n) => n.controlFlow('end'))
                .final('end'),
            recorder.hooks,
          ),
      ),
    );
    await run.sendValues(1, 2, 3);
    expect([recorder.getInts('work'), recorder.hookCounts]).toEqual([[[1]], '1/1']);
    await run.sendValues(4, 5);
    expect([recorder.getInts('work'), recorder.hookCounts]).toEqual([[[1], [4]], '2/2']);
  });
});

describe.for([false, true])('a bounded parallel node, interleave %s', (interleave) => {
  it('queues chunks until a slot is free', async () => {
    const values = createRange(0, interleave ? 4 : 2);
    const run = await subscribeToGraph(
      createExpansionGraph(
        'parallel',
        { maxConcurrency: 2, interleave },
        recorder.createBlockingBody(...values),
      ),
    );
    await run.sendValues(0, 1, 2);
    if (interleave) await run.sendValues(3, 4);
    for (const value of values) {
      expect(recorder.getInts('work').flat()).toEqual(values.slice(0, value + 2));
      await recorder.release(value);
    }
    expect(recorder.getInts('sink')).toEqual([values]);
  });

  it('drops its queue and its late output on unsubscribe', async () => {
    const run = await subscribeToGraph(
      createExpansionGraph('parallel', { maxConcurrency: 1, interleave }, recorder.createBlockingBody(1)),
    );
    await run.sendValues(1, 2, 3);
    run.unsubscribe();
    await recorder.release(1);
    expect([recorder.firingOrder, recorder.hookCounts]).toEqual([['work'], '1/0']);
  });
});

describe('a parallel node', () => {
  it('emits its output in input order, regardless of completion order', async () => {
    const run = await subscribeToGraph(
      createExpansionGraph('parallel', {}, recorder.createBlockingBody(1, 2, 3)),
    );
    await run.sendValues(1, 2, 3);
    await recorder.release(3, 1, 2);
    expect(recorder.getInts('sink')).toEqual([[1, 2, 3]]);
  });

  it('applies maxConcurrency separately to each reentrant invocation', async () => {
    const run = await subscribeToGraph(
      createExpansionGraph(
        'parallel',
        { reentrant: true, maxConcurrency: 1 },
        recorder.createBlockingBody(1, 3),
      ),
    );
    await run.sendValues(1, 2);
    await run.sendValues(3, 4);
    expect(recorder.getInts('work')).toEqual([[1], [3]]);
  });
});
