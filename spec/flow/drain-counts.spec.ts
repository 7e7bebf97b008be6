import { batch, fork, parallel, start, tryCatch, type NodeRef } from 'rx-activity';
import { describe, expect, it, vi } from 'vitest';
import { recordNotifications, flushTasks, captureConsoleErrors, throwValue } from '../support/index.ts';

const error = new Error('failed');
const failOnOne = async ([n]: number[]) => (n === 1 ? throwValue(error) : n);

describe('drain', () => {
  const branch = fork(failOnOne);

  it.each<[string, NodeRef<number[], unknown>]>([
    ['the body of a parallel', parallel(branch)],
    ['the target of ctx.send', fork((input: number[], { send }) => send(branch, input))],
    ['a branch with onError', parallel(fork(failOnOne, { onError() {} }))],
    ['a branch inside tryCatch', tryCatch(parallel(branch), () => {})],
  ])('counts a send as failed if a nested branch failed: %s', async (_, node) => {
    const flow = start(node, { errorLog() {} });
    for (const n of [1, 2, 3]) await flow.send([n]);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 1, dropped: 0 });
  });

  it('rejects on every call if the flow has failed', async () => {
    const flow = start(batch(String, { commit: () => throwValue(error) }));
    await expect(flow.send([1])).rejects.toBe(error);
    await expect(flow.drain()).rejects.toBe(error);
    await expect(flow.drain()).rejects.toBe(error);
  });
});

describe('a branch error that its sender handles through result', () => {
  it.each([
    ['immediately', () => Promise.resolve(), 0],
    ['after it was logged', flushTasks, 1],
  ])('does not fail output$: %s', async (_, wait, loggedCount) => {
    const consoleErrors = captureConsoleErrors();
    const flow = start(fork(() => throwValue(error)));
    const outputs = recordNotifications(flow.output$);
    const { result } = await flow.send(1);
    await wait();
    await expect(result.then(String)).rejects.toBe(error);
    expect(await flow.drain()).toEqual({ completed: 0, failed: 1, dropped: 0 });
    expect([outputs.state, consoleErrors.length]).toEqual(['completed', loggedCount]);
  });

  it('does not fail a pipe whose step awaited it', async () => {
    const consoleErrors = captureConsoleErrors();
    const branch = fork(failOnOne);
    const flow = start(
      fork(async (input: number[], { send }) => (await send(branch, input)).result.catch(() => 'fallback')),
    );
    const outputs = recordNotifications(flow.output$);
    await flow.send([1]);
    await flow.drain();
    expect([outputs.values, outputs.state, consoleErrors]).toEqual([['fallback'], 'completed', []]);
  });

  it('is still passed to an explicit errorLog', async () => {
    const errorLog = vi.fn();
    const flow = start(fork(failOnOne), { errorLog });
    await expect((await flow.send([1])).result).rejects.toBe(error);
    expect(errorLog.mock.calls).toEqual([[error, [1], expect.anything()]]);
  });

  it('is unhandled if result was only destructured', async () => {
    const consoleErrors = captureConsoleErrors();
    const flow = start(fork(failOnOne));
    const outputs = recordNotifications(flow.output$);
    const { result: _result } = await flow.send([1]);
    await flow.drain();
    expect([outputs.error, consoleErrors]).toMatchObject([{ name: 'UnhandledErrors', count: 1 }, [error]]);
  });
});
