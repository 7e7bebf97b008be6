import { RunTimeoutError, SlotTimeoutError } from 'rx-activity';
import { activity, fromJSON, toJSON, type ActionContext, type ActionOptions } from 'rx-activity/graph';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  recordNotifications,
  ManualStep,
  createPendingPromise,
  throwValue,
  useVirtualClock,
} from '../support/index.ts';
import { createTokens, Int } from './scenarios/graph-recorder.ts';

function runAction(body: (ctx: ActionContext) => unknown, options: ActionOptions, ...inputs: number[]) {
  const errors: unknown[] = [];
  const graph = activity('graph', (a) =>
    a
      .inputPin(Int, (n) => n.flow('work'))
      .action('work', body, (n) => n.catch((error) => void errors.push(error)), options),
  );
  return {
    errors,
    output: recordNotifications(of(...inputs.map((input) => createTokens(input))).pipe(graph)),
  };
}

describe('an action that ignores its signal', () => {
  it('invokes its handler at the deadline, and keeps its slot until it ends', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number, ActionContext>();
    const { errors, output } = runAction(
      (c) => manualStep.step(c.tokens(Int)[0]!, c),
      { timeoutMs: 20 },
      1,
      2,
    );
    await clock.advance(20);
    expect([errors, manualStep.started]).toEqual([[expect.any(RunTimeoutError)], [1]]);
    await manualStep.finish(1, 2);
    expect([errors.length, manualStep.peak, output.state]).toEqual([1, 1, 'completed']);
  });

  it('is not retried, and fails the waiting firings after abortTimeoutMs', async () => {
    const clock = useVirtualClock();
    const body = vi.fn(createPendingPromise);
    const { errors, output } = runAction(
      body,
      { timeoutMs: 20, abortTimeoutMs: 50, retry: { count: 1 } },
      1,
      2,
      3,
    );
    await clock.advance(70);
    expect(errors).toEqual(
      [RunTimeoutError, SlotTimeoutError, SlotTimeoutError].map((type) => expect.any(type) as unknown),
    );
    expect([body.mock.calls.length, output.state, clock.timers()]).toEqual([1, 'completed', 0]);
  });

  it('fails the graph with its timeout without waiting for abortTimeoutMs', async () => {
    const clock = useVirtualClock();
    const graph = activity('graph', (a) =>
      a
        .inputPin(Int, (n) => n.flow('work'))
        .action('work', createPendingPromise, undefined, { timeoutMs: 20 }),
    );
    const output = recordNotifications(of(createTokens(1)).pipe(graph));
    await clock.advance(21);
    expect(output.error).toBeInstanceOf(RunTimeoutError);
  });

  it.each(['parallel', 'iterative', 'fork'] as const)('times out with the enclosing %s', async (kind) => {
    const clock = useVirtualClock();
    const handle = vi.fn();
    const graph = activity('graph', (a) => {
      a.inputPin(Int, (n) => n.flow('box'));
      a[kind](
        'box',
        Int,
        (b) =>
          b
            .inputPin(Int, (n) => n.flow('work'))
            .action('work', createPendingPromise)
            .catch(handle),
        {
          timeoutMs: 20,
          abortTimeoutMs: 50,
        },
      );
    });
    const output = recordNotifications(of(createTokens(1)).pipe(graph as never));
    await clock.advance(20);
    expect(handle.mock.calls.map(([error]) => error as unknown)).toEqual([expect.any(RunTimeoutError)]);
    await clock.advance(50);
    expect([output.state, clock.timers()]).toEqual(['completed', 0]);
  });

  it("delays another action's error by 10,000 ms only", async () => {
    const clock = useVirtualClock();
    const error = new Error('failed');
    const graph = activity('graph', (a) =>
      a
        .inputPin(Int, (n) => n.flow('hang').flow('fail'))
        .action('hang', createPendingPromise)
        .action('fail', async () => throwValue(error)),
    );
    const output = recordNotifications(of(createTokens(1)).pipe(graph));
    await clock.advance(9999);
    expect(output.state).toBe('open');
    await clock.advance(1);
    expect(output.error).toBe(error);
  });

  it("delays the error of another partition by the container's abortTimeoutMs only", async () => {
    const clock = useVirtualClock();
    const error = new Error('failed');
    const work = async (c: ActionContext) =>
      c.tokens(Int)[0] === 2 ? throwValue(error) : createPendingPromise();
    const graph = activity('graph', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .parallel('box', Int, (b) => b.inputPin(Int, (n) => n.flow('work')).action('work', work), {
          abortTimeoutMs: 50,
        }),
    );
    const output = recordNotifications(of(createTokens(1, 2)).pipe(graph));
    await clock.advance(49);
    expect(output.state).toBe('open');
    await clock.advance(1);
    expect(output.error).toBe(error);
  });
});

it('preserves abortTimeoutMs through toJSON and fromJSON', () => {
  const registry = { work: createPendingPromise };
  const graph = activity('graph', (a) =>
    a
      .inputPin(Int, (n) => n.flow('work'))
      .action('work', createPendingPromise, undefined, { abortTimeoutMs: Infinity }),
  );
  const json = toJSON(fromJSON(toJSON(graph, registry), registry));
  expect(json.nodes).toContainEqual(expect.objectContaining({ abortTimeoutMs: 'Infinity' }));
});
