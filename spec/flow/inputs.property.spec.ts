import * as fc from 'fast-check';
import { fork, start, type StartedFlow } from 'rx-activity';
import { expect, it } from 'vitest';
import {
  flushTasks,
  ManualStep,
  recordNotifications,
  trackPromise,
  type TrackedPromise,
} from '../support/index.ts';

const boom = new Error('boom');
const operations = fc.array(
  fc.tuple(
    fc.constantFrom('send', 'send', 'finish', 'fail', 'cancel', 'retry'),
    fc.constantFrom('a', 'b', 'c'),
  ),
  { maxLength: 25 },
);

it.each(['send', 'option', 'both'])(
  'lists and runs each id as a model does, with ids from %s',
  async (idSource) => {
    const property = fc.asyncProperty(operations, async (steps) => {
      const manualStep = new ManualStep<string>();
      let runCount = 0;
      const flow: StartedFlow<string, string, unknown> = start(
        // A distinct input for each run, because a cancelled run of the same id may still be executing.
        fork((id: string, ctx) => manualStep.step(`${id}${++runCount}`, ctx), {
          maxParallelTasks: 100,
          id: idSource === 'send' ? undefined : (id) => id,
        }),
      );
      const lists = recordNotifications(flow.inputs$);
      const model = new Map<
        string,
        { status: string; runName: string; results: TrackedPromise<unknown>[] }
      >();
      let expectedRunCount = 0;
      const startInModel = (id: string) => {
        model.delete(id);
        model.set(id, { status: 'running', runName: `${id}${++expectedRunCount}`, results: [] });
      };
      for (const [operation, id] of steps) {
        const entry = model.get(id);
        let expectedResult: object | undefined;
        if (operation === 'send') {
          if (entry?.status !== 'running') startInModel(id);
          model
            .get(id)!
            .results.push(trackPromise(flow.sendRequest(id, idSource === 'option' ? {} : { id })));
        } else if (operation === 'retry') {
          expect(flow.retryInput(id)).toBe(entry?.status === 'failed');
          if (entry?.status === 'failed') startInModel(id);
        } else if (operation === 'cancel') {
          expect(flow.cancelInput(id)).toBe(model.delete(id));
          if (entry?.status === 'running') expectedResult = { error: { name: 'CancelledError' } };
        } else if (entry?.status === 'running' && operation === 'finish') {
          await manualStep.finish(entry.runName);
          model.delete(id);
          expectedResult = { value: entry.runName };
        } else if (entry?.status === 'running') {
          await manualStep.fail(entry.runName, boom);
          entry.status = 'failed';
          expectedResult = { error: boom };
        }
        await flushTasks();
        if (expectedResult !== undefined)
          for (const result of entry!.results) expect(result).toMatchObject(expectedResult);
        expect(runCount).toBe(expectedRunCount);
        expect(lists.values.at(-1)).toMatchObject([...model].map(([id, { status }]) => ({ id, status })));
      }
      await manualStep.finishAll();
      await flow.drain();
    });
    await fc.assert(property, { seed: 15, numRuns: 60 });
  },
);
