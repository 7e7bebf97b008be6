import { start } from 'rx-activity';
import { activity, type ActivityOptions, type ContainerBuilder } from 'rx-activity/graph';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { RecordingStore } from '../checkpoint/recording-store.ts';
import { collectValues, createPendingPromise } from '../support/index.ts';
import { Int, GraphRecorder } from './scenarios/graph-recorder.ts';

const exception = new Error('instanceof failed');

/** The step loop itself evaluates `instanceof`, to select a handler. */
class ThrowingClass extends Error {
  static override [Symbol.hasInstance](): boolean {
    throw exception;
  }
}

describe.each(['root', 'parallel'])("an exception in the graph's step loop, in the %s scope,", (scope) => {
  function createGraph(recorder: GraphRecorder, isFailing: boolean, options?: ActivityOptions) {
    const body = (b: ContainerBuilder) =>
      void b
        .inputPin(Int, (n) => n.flow('other').flow('fail'))
        .action(
          'other',
          recorder.createRecordingBody(() => isFailing && createPendingPromise()),
        )
        .action(
          'fail',
          recorder.createRecordingBody(() => isFailing && Promise.reject(new Error('action'))),
          (n) => n.catch(ThrowingClass, () => {}),
        );
    return activity(
      'g',
      (a) =>
        void (scope === 'root'
          ? body(a as never)
          : a.inputPin(Int, (n) => n.flow('each')).parallel('each', Int, body)),
      options,
    );
  }

  it('fails a pipe, and aborts the running actions', async () => {
    const recorder = new GraphRecorder();
    await expect(collectValues(of(Int.of(1)).pipe(createGraph(recorder, true)))).rejects.toBe(exception);
    expect(recorder.getAbortStates('other')).toEqual([true]);
  });

  it('rejects the open sends and the drain', async () => {
    const flow = start(createGraph(new GraphRecorder(), true));
    await expect(flow.send(Int.of(1))).rejects.toBe(exception);
    await expect(flow.drain()).rejects.toBe(exception);
  });

  it('leaves the checkpoint resumable', async () => {
    const [store, recorder] = [new RecordingStore(), new GraphRecorder()];
    const run = (isFailing: boolean) =>
      collectValues(
        of(Int.of(1)).pipe(createGraph(recorder, isFailing, { checkpoint: store.createCheckpoint() })),
      );
    await expect(run(true)).rejects.toBe(exception);
    await run(false);
    expect([recorder.countFirings('other'), recorder.countFirings('fail'), store.records]).toEqual([
      2,
      2,
      {},
    ]);
  });
});
