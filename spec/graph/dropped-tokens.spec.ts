import { start, tryCatch, UnhandledErrors } from 'rx-activity';
import {
  activity,
  DiscardedInputError,
  only,
  outputPin,
  StrandedTokensError,
  type ActionContext,
  type ActivityOptions,
  type ContainerBuilder,
} from 'rx-activity/graph';
import { from, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ON_EMIT, RecordingStore } from '../checkpoint/recording-store.ts';
import { collectValues, flushTasks, captureConsoleErrors, createRange } from '../support/index.ts';
import {
  createTokens,
  forwardInts,
  Int,
  Ping,
  Pong,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './scenarios/graph-recorder.ts';

function createErrorLog() {
  const entries: [unknown, unknown][] = [];
  return { entries, errorLog: (error: unknown, input: unknown) => void entries.push([error, input]) };
}

const createWeightGraph = (options?: ActivityOptions) =>
  activity(
    'rows',
    (a) =>
      a
        .inputPin(Int, (n) => n.flow('save', { weight: 3 }))
        .action('save', forwardInts, connectOutputPin)
        .outputPin(Int),
    options,
  );

describe('tokens stranded at the root', () => {
  it('are reported to errorLog once per input, which counts as dropped', async () => {
    const { entries, errorLog } = createErrorLog();
    const flow = start(createWeightGraph(), { errorLog });
    for (const value of createRange(1, 5)) await flow.send(Int.of(value));
    expect(await flow.drain()).toEqual({ completed: 3, failed: 0, dropped: 2 });
    expect(entries).toMatchObject(
      [4, 5].map((value) => [
        { code: 'STRANDED_TOKENS', nodes: ['save'], tokens: [Int.of(value)] },
        Int.of(value),
      ]),
    );
  });

  it('end a pipe with UnhandledErrors', async () => {
    const consoleErrors = captureConsoleErrors();
    await expect(collectValues(of(createTokens(1, 2)).pipe(createWeightGraph()))).rejects.toBeInstanceOf(
      UnhandledErrors,
    );
    expect(consoleErrors).toEqual([expect.any(StrandedTokensError)]);
  });

  it('are caught by a tryCatch, which emits the result of its handler', async () => {
    const node = tryCatch(createWeightGraph(), (error) =>
      Int.of(-(error as StrandedTokensError).tokens.length),
    );
    expect(await collectValues(of(createTokens(1, 2, 3), createTokens(4, 5)).pipe(node, only(Int)))).toEqual([
      1, 2, 3, -2,
    ]);
  });

  it('are reported for every input whose tokens were merged upstream', async () => {
    const { entries, errorLog } = createErrorLog();
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('pair', { weight: 2 }))
          .action('pair', forwardInts, (n) => n.flow(Int, 'approved'))
          .acceptEvent('approved', Ping),
      { errorLog },
    );
    await collectValues(of(Int.of(1), Int.of(2)).pipe(graph));
    expect(entries).toMatchObject(
      [1, 2].map((value) => [{ nodes: ['approved'], tokens: createTokens(1, 2) }, Int.of(value)]),
    );
  });

  it('include those in a container that is cancelled while it awaits an event', async () => {
    const { entries, errorLog } = createErrorLog();
    const flow = start(
      activity('g', (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured('box', (b) => b.inputPin(Int, (n) => n.flow('approved')).acceptEvent('approved', Ping)),
      ),
      { errorLog },
    );
    await flow.send(Int.of(1));
    expect(await flow.drain()).toEqual({ completed: 0, failed: 0, dropped: 1 });
    expect(entries).toMatchObject([[{ nodes: ['approved'] }, Int.of(1)]]);
  });

  it('are not reported after a final', async () => {
    const { entries, errorLog } = createErrorLog();
    const flow = start(
      activity('g', (a) =>
        a
          .inputPin(Int, (n) => n.flow('approved').flow('approved 2'))
          .acceptEvent('approved', Ping, undefined, (n) => n.controlFlow('end'))
          .acceptEvent('approved 2', Pong)
          .final('end'),
      ),
      { errorLog },
    );
    await flow.send(Int.of(1));
    await flow.send(Ping.of());
    expect([await flow.drain(), entries]).toEqual([{ completed: 2, failed: 0, dropped: 0 }, []]);
  });

  it('stay in a live checkpoint, where later inputs complete them', async () => {
    const store = new RecordingStore();
    const run = (...values: number[]) =>
      collectValues(
        from(values.map(Int.of)).pipe(
          createWeightGraph({ checkpoint: store.createCheckpoint('live', ON_EMIT) }),
          only(Int),
        ),
      );
    expect([await run(1, 2), await run(3), store.records]).toEqual([[], [1, 2, 3], {}]);
  });

  it('are reported at the end of a replayed job', async () => {
    const store = new RecordingStore();
    const { entries, errorLog } = createErrorLog();
    await collectValues(
      of(Int.of(1)).pipe(createWeightGraph({ checkpoint: store.createCheckpoint(), errorLog })),
    );
    expect([entries, store.records]).toEqual([[[expect.any(StrandedTokensError), Int.of(1)]], {}]);
  });
});

describe.each(['structured', 'parallel', 'iterative', 'fork'] as const)(
  'tokens stranded in a %s node',
  (kind) => {
    const createGraph = (options?: ActivityOptions) =>
      activity(
        'g',
        (a) => {
          const body = (b: ContainerBuilder) =>
            void b.inputPin(Int, (n) => n.flow('save', { weight: 2 })).action('save', () => {});
          a.inputPin(Int, (n) => n.flow('box'));
          if (kind === 'structured') a.structured('box', body);
          else a[kind]('box', Int, body);
        },
        options,
      );

    it('are discarded', async () => {
      const consoleErrors = captureConsoleErrors();
      expect([await collectValues(of(Int.of(1)).pipe(createGraph())), consoleErrors]).toEqual([[], []]);
    });

    it('are reported to an explicit errorLog, and their input completes', async () => {
      const { entries, errorLog } = createErrorLog();
      const flow = start(createGraph({ errorLog }));
      await flow.send(Int.of(1));
      expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 0 });
      expect(entries).toMatchObject([[{ code: 'STRANDED_TOKENS', nodes: ['save'] }, [Int.of(1)]]]);
    });
  },
);

describe("an input that another input's error discards", () => {
  const validationError = new Error('invalid order');
  const validate = (c: ActionContext) =>
    c.tokens(Int)[0]! < 0 ? Promise.reject(validationError) : c.forward(Int);
  const createOrderGraph = () =>
    activity('orders', (a) =>
      a
        .inputPin(Int, (n) => n.flow('validate'))
        .action('validate', validate, (n) => n.flow(Int, 'ship'))
        .acceptEvent('ship', Ping),
    );

  it('is reported to errorLog, unless it had completed', async () => {
    const { entries, errorLog } = createErrorLog();
    const flow = start(createOrderGraph(), { errorLog });
    for (const input of [Int.of(1), Int.of(2), Int.of(3), Ping.of()]) await flow.send(input);
    await expect(flow.send(Int.of(-1))).rejects.toBe(validationError);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 1, dropped: 2 });
    expect(entries).toMatchObject(
      [2, 3].map((value) => [{ code: 'INPUT_DISCARDED', cause: validationError }, Int.of(value)]),
    );
  });

  it('is caught by a tryCatch in a pipe', async () => {
    const { entries, errorLog } = createErrorLog();
    await collectValues(of(Int.of(1), Int.of(-1)).pipe(tryCatch(createOrderGraph(), errorLog)));
    expect(entries).toEqual([
      [validationError, Int.of(-1)],
      [expect.any(DiscardedInputError), Int.of(1)],
    ]);
  });

  it('is reported if only its branch was still running', async () => {
    const recorder = new GraphRecorder();
    const { entries, errorLog } = createErrorLog();
    const graph = activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('background'))
        .inputPin(Text, (n) => n.flow('fail'))
        .action('fail', () => Promise.reject(validationError))
        .fork('background', Int, (b) =>
          b.inputPin(Int, (n) => n.flow('slow')).action('slow', recorder.createBlockingBody(1)),
        ),
    );
    const flow = start(graph, { errorLog });
    await flow.send(Int.of(1));
    const rejection = flow.send(Text.of('x')).catch((error: unknown) => error);
    await flushTasks();
    await recorder.release(1);
    expect([await rejection, entries]).toEqual([
      validationError,
      [[expect.any(DiscardedInputError), Int.of(1)]],
    ]);
    expect(await flow.drain()).toEqual({ completed: 0, failed: 1, dropped: 1 });
  });
});

it('removes the waiting tokens of a cancelled send', async () => {
  const recorder = new GraphRecorder();
  const flow = start(
    activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 }).flow('slow'))
        .action('slow', recorder.createBlockingBody(1))
        .outputPin(Int),
    ),
  );
  const controller = new AbortController();
  const cancelled = flow.send(Int.of(1), { signal: controller.signal }).catch(() => 'cancelled');
  await flushTasks();
  controller.abort();
  await recorder.release(1);
  expect([await cancelled, await flow.send(createTokens(2, 3))]).toEqual(['cancelled', createTokens(2, 3)]);
  await flow.drain();
});
