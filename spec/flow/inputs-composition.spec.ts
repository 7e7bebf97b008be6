import { chainNodes, fork, mapBatches, start, tryCatch, type Context, type NodeRef } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { captureConsoleErrors, flushTasks, ManualStep, throwValue, trackPromise } from '../support/index.ts';

type Step = (record: string, ctx: Context) => Promise<string>;
type Options = { id?: (record: string) => string; dedupeMs?: number };

const boom = new Error('boom');
const echo = (record: string) => record;
const toUpperCase = (record: string) => record.toUpperCase();
const createBatches = (step: Step, options?: Options) =>
  mapBatches(async ([record]: string[], ctx) => [await step(record!, ctx)], { maxSize: 1, ...options });

describe.each<[string, (step: Step, options?: Options) => NodeRef<string, string>]>([
  ['mapBatches', createBatches],
  ['the first stage of a chain', (step, options) => chainNodes(fork(step, options), fork(echo))],
  ['a later stage of a chain', (step) => chainNodes(fork(echo), fork(step))],
  ['mapBatches in a chain', (step) => chainNodes(fork(echo), createBatches(step))],
])('an input in %s', (_, createNode) => {
  it('is listed, fails for its callers alone, and is retried and cancelled', async () => {
    const [manualStep, errorLog, consoleErrors] = [new ManualStep<string>(), vi.fn(), captureConsoleErrors()];
    const flow = start(createNode(manualStep.step), { errorLog });
    const results = ['a', 'b'].map((record) => trackPromise(flow.sendRequest(record, { id: 'job' })));
    await flushTasks();
    manualStep.ctx('a').publish(0.5);
    expect(flow.listInputs()).toMatchObject([{ id: 'job', status: 'running', attempt: 1, progress: 0.5 }]);
    await manualStep.fail('a', boom);
    expect([results, flow.listInputs()]).toMatchObject([
      [{ error: boom }, { error: boom }],
      [{ error: boom }],
    ]);
    flow.retryInput('job');
    const duplicate = flow.sendRequest('c', { id: 'job' });
    await manualStep.finishAll();
    expect(await duplicate).toBe('a');
    const cancelled = trackPromise(flow.sendRequest('d', { id: 'job' }));
    await flushTasks();
    flow.cancelInput('job');
    await manualStep.finishAll();
    expect([cancelled.state, flow.listInputs()]).toEqual(['rejected', []]);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 2, dropped: 1 });
    expect([errorLog.mock.calls, consoleErrors]).toEqual([[], []]);
  });
});

describe('the id option in a chain', () => {
  it("of the first stage shares the last stage's result, until that has ended", async () => {
    const manualStep = new ManualStep<string>();
    const { sendRequest } = start(
      chainNodes(fork(echo, { id: echo }), fork(toUpperCase), fork(manualStep.step)),
    );
    const results = [sendRequest('a'), sendRequest('a')];
    await flushTasks();
    results.push(sendRequest('a'));
    await manualStep.finishAll();
    expect([await Promise.all(results), manualStep.started]).toEqual([['A', 'A', 'A'], ['A']]);
  });

  it('of the first stage obeys dedupeMs, and fails a record if it throws', async () => {
    const id = (record: string) => (record === 'b' ? throwValue(boom) : record);
    const { sendRequest } = start(chainNodes(fork(echo, { id, dedupeMs: Infinity }), fork(toUpperCase)));
    expect([await sendRequest('a'), await sendRequest('a')]).toEqual(['A', undefined]);
    await expect(sendRequest('b')).rejects.toBe(boom);
  });

  it('of the first stage is freed by a failure in a later stage', async () => {
    const step = vi.fn(toUpperCase).mockImplementationOnce(() => throwValue(boom));
    const { sendRequest, retryInput } = start(
      chainNodes(fork(echo, { id: echo, dedupeMs: Infinity }), fork(step)),
    );
    await expect(sendRequest('a')).rejects.toBe(boom);
    expect(retryInput('a')).toBe(true);
    expect([await sendRequest('a'), step.mock.calls.length]).toEqual(['A', 2]);
  });

  it("of a middle stage never gives a sender that stage's output", async () => {
    const node = chainNodes(
      tryCatch(echo, () => ''),
      fork(echo, { id: echo }),
      fork(toUpperCase),
    );
    const { sendRequest } = start(node);
    expect(await Promise.all([sendRequest('a'), sendRequest('a')])).toEqual(['A', undefined]);
  });

  it('of a later stage is not overridden by the id of the send', async () => {
    const { send } = start(
      chainNodes(
        fork((_: string) => of('a', 'b', 'a')),
        fork(echo, { id: echo, dedupeMs: Infinity }),
      ),
    );
    expect(await (await send('x', { id: 'job' })).result).toEqual(['a', 'b']);
  });
});
