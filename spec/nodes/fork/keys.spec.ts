import { fork, pull, SlotTimeoutError, start } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  createCounter,
  flushTasks,
  ManualStep,
  useVirtualClock,
  trackPromise,
} from '../../support/index.ts';

const getKey = (record: string) => record[0];

describe('a fork with a key', () => {
  it('starts records of other keys while one key is locked', async () => {
    const manualStep = new ManualStep<string>();
    recordNotifications(of('a1', 'a2', 'a3', 'b1', 'c1').pipe(fork(manualStep.step, { key: getKey })));
    await flushTasks();
    expect(manualStep.running).toEqual(['a1', 'b1', 'c1']);
  });

  it('releases the key of a failed record after onError completes', async () => {
    const [manualStep, handler] = [new ManualStep<string>(), new ManualStep<string>()];
    recordNotifications(
      of('a1', 'a2').pipe(
        fork(manualStep.step, { key: getKey, onError: (_, input, ctx) => handler.step(input, ctx) }),
      ),
    );
    await manualStep.fail('a1', new Error('boom'));
    expect(manualStep.running).toEqual([]);
    await handler.finish('a1');
    expect(manualStep.running).toEqual(['a2']);
  });

  it.each([undefined, NaN, {}])('accepts %o as a key', async (value) => {
    const manualStep = new ManualStep();
    recordNotifications(of(1, 2).pipe(fork(manualStep.step, { key: () => value })));
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: [1, 2], peak: 1 });
  });

  it('keeps the key of a cancelled branch locked until its step settles', async () => {
    const manualStep = new ManualStep<string>();
    const { send } = start(fork(manualStep.step, { key: getKey }));
    const controller = new AbortController();
    for (const record of ['a1', 'a2']) trackPromise(send(record, { signal: controller.signal }));
    trackPromise(send('a3'));
    await flushTasks();
    controller.abort();
    await flushTasks();
    expect(manualStep.running).toEqual(['a1']);
    await manualStep.finish('a1');
    expect(manualStep.running).toEqual(['a3']);
  });

  it('applies maxWaitMs to the wait for a key', async () => {
    const clock = useVirtualClock();
    const { send } = start(fork(new ManualStep<string>().step, { key: getKey, maxWaitMs: 10 }));
    await send('a1');
    const blocked = trackPromise(send('a2'));
    await clock.advance(10);
    expect(blocked.error).toBeInstanceOf(SlotTimeoutError);
  });

  it.each([
    [undefined, 1024],
    [5, 5],
  ])('with window %o pauses pull while %i records wait on keys', async (window, queuedCount) => {
    const manualStep = new ManualStep();
    const source = createCounter();
    recordNotifications(pull(source).pipe(fork(manualStep.step, { key: () => 'one', window })));
    await flushTasks();
    expect(source.reads).toBe(1 + queuedCount);
    await manualStep.finish(1);
    expect(source.reads).toBe(2 + queuedCount);
  });
});
