import { fork, pull, start } from 'rx-activity';
import {
  activity,
  only,
  outputPin,
  token,
  type ActionContext,
  type ActivityBuilder,
  type ContainerBuilder,
} from 'rx-activity/graph';
import { count, EMPTY, lastValueFrom, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  RetentionTracker,
} from '../support/index.ts';
import { createTokens, forwardInts, Int, Ping, connectOutputPin } from './scenarios/graph-recorder.ts';

function measureHeapBytes(): number {
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

function measureStackDepth(): number {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = Infinity;
  const depth = new Error().stack!.split('\n').length;
  Error.stackTraceLimit = limit;
  return depth;
}

/** Samples heap size and stack depth at iteration 10 and at the last iteration. */
class ResourceSampler {
  private readonly samples: { heap: number; depth: number }[] = [];

  constructor(private readonly iterationCount: number) {}

  sample(iteration: number): void {
    if (iteration === 10 || iteration === this.iterationCount)
      this.samples.push({ depth: measureStackDepth(), heap: measureHeapBytes() });
  }

  expectConstantUsage(): void {
    const [early, late] = this.samples;
    expect(late!.depth).toBeLessThanOrEqual(early!.depth + 10);
    // Retaining one object per iteration would exceed this limit several times.
    expect(late!.heap - early!.heap).toBeLessThan(1_500_000);
  }
}

describe('a cycle uses constant stack and heap after its tenth iteration', () => {
  const createLoopBody = (sampler: ResourceSampler, iterationCount: number) => (c: ActionContext) => {
    const iteration = c.tokens(Int)[0]!;
    sampler.sample(iteration);
    if (iteration < iterationCount) c.output(Int, iteration + 1);
  };

  it.each([
    ['synchronous', 1_000_000],
    ['asynchronous', 200_000],
  ])('with a %s action and %i iterations', async (timing, iterationCount) => {
    const sampler = new ResourceSampler(iterationCount);
    const step = createLoopBody(sampler, iterationCount);
    const body = timing === 'synchronous' ? step : async (c: ActionContext) => step(c);
    const graph = activity('g', (a) =>
      a.inputPin(Int, (n) => n.flow('w')).action('w', body, (n) => n.waitForAny().flow(Int, 'w')),
    );
    await collectValues(of(createTokens(1)).pipe(graph));
    sampler.expectConstantUsage();
  });

  it.each(['structured', 'parallel', 'fork'] as const)('with a crossing out of a %s node', async (kind) => {
    const iterationCount = 30_000;
    const sampler = new ResourceSampler(iterationCount);
    const body = (b: ContainerBuilder) =>
      void b
        .inputPin(Int, (n) => n.flow('w'))
        .action('w', createLoopBody(sampler, iterationCount), (n) => n.flow(Int, 'm'));
    const graph = activity('g', (a) => {
      a.inputPin(Int, (n) => n.flow('m')).merge('m', (n) => n.flow(Int, 'box'));
      if (kind === 'structured') a.structured('box', body);
      else a[kind]('box', Int, body);
    });
    await collectValues(of(createTokens(1)).pipe(graph));
    sampler.expectConstantUsage();
  });
});

describe('an invocation that stays open', () => {
  const iterationCount = 30_000;

  it('retains no completed arrival of an iterative', async () => {
    const sampler = new ResourceSampler(iterationCount);
    let invocationCount = 0;
    const graph = activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .iterative(
          'box',
          Int,
          (b) =>
            b.inputPin(Int, (n) => n.flow('c')).action('c', async (c) => sampler.sample(c.tokens(Int)[0]!)),
          { interleave: true, onInitialize: () => invocationCount++ },
        ),
    );
    function* generateInputs() {
      for (let iteration = 1; iteration <= iterationCount; iteration++) yield Int.of(iteration);
    }
    await collectValues(pull(generateInputs()).pipe(graph));
    expect(invocationCount).toBe(1);
    sampler.expectConstantUsage();
  });

  it('retains no resolved send to a structured node', async () => {
    const sampler = new ResourceSampler(iterationCount);
    const flow = start(
      activity('g', (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured('box', (b) =>
            b
              .interleave()
              .acceptEvent('wait', Ping)
              .inputPin(Int, (n) => n.flow('c'))
              .action('c', (c) => sampler.sample(c.tokens(Int)[0]!)),
          ),
      ),
    );
    for (let iteration = 1; iteration <= iterationCount; iteration++) await flow.send(Int.of(iteration));
    await flow.drain();
    sampler.expectConstantUsage();
  });

  it('releases the tokens of completed partitions', async () => {
    const Payload = token<object>('Thing');
    const tracker = new RetentionTracker();
    const manualStep = new ManualStep<number, unknown>();
    let partitionCount = 0;
    const flow = start(
      activity('g', (a) =>
        a
          .inputPin(Payload, (n) => n.flow('box'))
          .parallel('box', Payload, (b) =>
            b
              .interleave()
              .inputPin(Payload, (n) => n.flow('c'))
              .action('c', (c) => partitionCount++ === 0 && manualStep.step(0, c)),
          ),
      ),
    );
    const sends = [flow.send(Payload.of({}))];
    for (let index = 0; index < 20; index++) sends.push(flow.send(Payload.of(tracker.track({}))));
    expect(await tracker.countRetained()).toBe(0);
    await manualStep.finishAll();
    await Promise.all(sends);
  });
});

describe('a graph applies backpressure to pull', () => {
  async function countReads(build: (a: ActivityBuilder, slow: (c: ActionContext) => unknown) => unknown) {
    const manualStep = new ManualStep<number, unknown>();
    let readCount = 0;
    function* generateInputs() {
      while (readCount < 1000) yield Int.of(readCount++);
    }
    const graph = activity('g', (a) => void build(a, (c) => manualStep.step(0, c)));
    const run = recordNotifications(
      pull(generateInputs()).pipe(graph, only(Int), fork(manualStep.step, { maxParallelTasks: 2 })),
    );
    await flushTasks();
    run.unsubscribe();
    return readCount;
  }
  const createSlowBody = (slow: (c: ActionContext) => unknown) => (b: ContainerBuilder) =>
    void b.inputPin(Int, (n) => n.flow('slow')).action('slow', slow);

  it('from the last action of a chain', async () => {
    const readCount = await countReads((a, slow) =>
      a
        .inputPin(Int, (n) => n.flow('quick'))
        .action('quick', forwardInts, (n) => n.flow(Int, 'slow'))
        .action('slow', slow),
    );
    expect(readCount).toBe(2);
  });

  it('from a fork', async () => {
    const readCount = await countReads((a, slow) =>
      a.inputPin(Int, (n) => n.flow('box')).fork('box', Int, createSlowBody(slow), { maxParallelTasks: 3 }),
    );
    expect(readCount).toBe(4);
  });

  it('from an interleaved parallel', async () => {
    const options = { interleave: true, maxConcurrency: 3 };
    const readCount = await countReads((a, slow) =>
      a.inputPin(Int, (n) => n.flow('box')).parallel('box', Int, createSlowBody(slow), options),
    );
    expect(readCount).toBe(4);
  });

  it('from the downstream node', async () => {
    expect(await countReads((a) => a.inputPin(Int, (n) => n.flow(outputPin(Int))).outputPin(Int))).toBe(3);
  });

  it('except when only a later event can free capacity', async () => {
    const graph = activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .structured('box', (b) =>
          b
            .inputPin(Int, (n) => n.flow('wait'))
            .acceptEvent('wait', Ping, undefined, connectOutputPin)
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        )
        .outputPin(Int),
    );
    const generateInputs = pull([Int.of(1), Int.of(2), Ping.of(), Ping.of()]);
    expect(await collectValues(generateInputs.pipe(graph, only(Int)))).toEqual([1, 2]);
  });
});

it('pauses a cycle until the downstream node has capacity', async () => {
  const manualStep = new ManualStep();
  let iterationCount = 0;
  const graph = activity('g', (a) =>
    a
      .initial((n) => n.controlFlow('w'))
      .action(
        'w',
        (c) => c.output(Int, iterationCount++),
        (n) =>
          connectOutputPin(n)
            .waitForAny()
            .controlFlow('w', { guard: () => iterationCount < 100 }),
      )
      .outputPin(Int),
  );
  const total = lastValueFrom(
    EMPTY.pipe(graph, only(Int), fork(manualStep.step, { maxParallelTasks: 2 }), count()),
  );
  await flushTasks();
  expect(iterationCount).toBe(3);
  await manualStep.finishAll();
  expect(await total).toBe(100);
});
