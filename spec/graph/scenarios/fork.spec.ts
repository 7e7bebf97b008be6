import { activity, outputPin, type ActionContext, type ForkOptions } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import { useVirtualClock } from '../../support/index.ts';
import {
  createThrower,
  forwardInts,
  Int,
  subscribeToGraph,
  GraphRecorder,
  connectOutputPin,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

const createForkGraph = (branch: (c: ActionContext) => unknown, options: ForkOptions<number> = {}) =>
  activity('job', (a) =>
    a
      .inputPin(Int, (n) => n.flow('background'))
      .fork(
        'background',
        Int,
        (b) =>
          b
            .inputPin(Int, (n) => n.flow('branch'))
            .action('branch', branch, connectOutputPin)
            .outputPin(Int)
            .flow(Int, outputPin(Int))
            .controlFlow('caller'),
        options,
      )
      .action('caller', recorder.recordFiring)
      .outputPin(Int),
  );

describe('a fork node', () => {
  it('returns immediately, emits results in completion order, and keeps the instance open', async () => {
    const run = await subscribeToGraph(createForkGraph(recorder.createBlockingBody(1, 2)));
    await run.sendValues(1, 2);
    await run.completeSource();
    expect([recorder.countFirings('caller'), run.state]).toEqual([1, 'open']);
    await recorder.release(2);
    expect(run.getOutputs()).toEqual([2]);
    await recorder.release(1);
    expect([run.getOutputs(), recorder.countFirings('caller'), run.state]).toEqual([[2, 1], 1, 'completed']);
  });

  it('blocks its caller until a slot is free', async () => {
    const run = await subscribeToGraph(
      createForkGraph(recorder.createBlockingBody(1, 2), { maxParallelTasks: 1 }),
    );
    await run.sendValues(1);
    await run.sendValues(2);
    expect([recorder.getInts('branch'), recorder.countFirings('caller')]).toEqual([[[1]], 1]);
    await recorder.release(1);
    expect([recorder.getInts('branch'), recorder.countFirings('caller')]).toEqual([[[1], [2]], 2]);
  });

  it("passes a 503 error to the caller's handler after maxWaitMs", async () => {
    const clock = useVirtualClock();
    const errors: unknown[] = [];
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('background'))
          .fork(
            'background',
            Int,
            (b) => b.inputPin(Int, (n) => n.flow('branch')).action('branch', recorder.createBlockingBody(1)),
            {
              maxParallelTasks: 1,
              maxWaitMs: 30_000,
            },
          )
          .catch((error) => errors.push(error)),
      ),
    );
    await run.sendValues(1);
    await run.sendValues(2);
    await clock.advance(30_000);
    expect(errors).toMatchObject([{ code: 503, recoverable: true }]);
    await recorder.release(1);
    expect(recorder.getInts('branch')).toEqual([[1]]);
  });

  it('logs a failed branch, and continues with the others', async () => {
    const error = new Error('one');
    const logged: unknown[] = [];
    const branch = (c: ActionContext) => (c.tokens(Int)[0] === 1 ? createThrower(error)() : forwardInts(c));
    const run = await subscribeToGraph(
      createForkGraph(branch, { errorLog: (failure) => void logged.push(failure) }),
    );
    await run.sendValues(1, 2);
    await run.completeSource();
    expect([logged, run.getOutputs(), run.state]).toEqual([[error], [2], 'completed']);
  });

  it('gives each branch its own copy of the metadata', async () => {
    const observed: unknown[] = [];
    const branch = (c: ActionContext) => {
      observed.push(c.meta.touched);
      c.updateMeta((draft) => void (draft.touched = true));
    };
    const run = await subscribeToGraph(createForkGraph(branch, { maxParallelTasks: 1 }));
    await run.sendValues(1, 2);
    expect([observed, recorder.getContexts('caller')[0]!.meta]).toEqual([[undefined, undefined], {}]);
  });

  it('shares one set of slots among all partitions', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .parallel('each', Int, (each) =>
            each
              .inputPin(Int, (n) => n.flow('background'))
              .fork(
                'background',
                Int,
                (b) =>
                  b
                    .inputPin(Int, (n) => n.flow('branch'))
                    .action('branch', recorder.createBlockingBody(1, 2, 3)),
                { maxParallelTasks: 2 },
              ),
          ),
      ),
    );
    await run.sendValues(1, 2, 3);
    expect(recorder.getInts('branch')).toEqual([[1], [2]]);
    await recorder.release(1);
    expect(recorder.getInts('branch')).toEqual([[1], [2], [3]]);
  });

  it('aborts its branches and drops its queued records on unsubscribe', async () => {
    const run = await subscribeToGraph(
      createForkGraph(recorder.createBlockingBody(1), { maxParallelTasks: 1 }),
    );
    await run.sendValues(1, 2);
    run.unsubscribe();
    await recorder.release(1);
    expect([recorder.getAbortStates('branch'), run.getOutputs()]).toEqual([[true], []]);
  });
});
