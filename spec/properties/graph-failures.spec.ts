import * as fc from 'fast-check';
import { start, tryCatch } from 'rx-activity';
import { only, type Token } from 'rx-activity/graph';
import { from } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ON_EMIT, RecordingStore } from '../checkpoint/recording-store.ts';
import { collectValues, recordNotifications, captureConsoleErrors } from '../support/index.ts';
import {
  Int,
  scheduleArbitrary,
  waitUntilSettled,
  createShapeArbitraries,
  GraphGenerator,
  type Shape,
} from './graph-generator.ts';
import { sampling } from './settings.ts';

const TOKENS = [0, 1, 2, 3, 4];
const settings = { seed: sampling.seed, numRuns: Math.ceil(sampling.runs / 2) };
const sortNumbers = (values: Iterable<number>) => [...values].sort((a, b) => a - b);

/** An aggregate merges the tokens of several inputs into one firing, whose error fails all those inputs. */
function countAggregates(shape: Shape): number {
  if (shape.kind === 'sequence') return countAggregates(shape.first) + countAggregates(shape.second);
  if (shape.kind === 'choice') return countAggregates(shape.even) + countAggregates(shape.odd);
  return shape.kind === 'container'
    ? Number(shape.arrivals === 'interleave') + countAggregates(shape.body)
    : 0;
}

/** Only the outermost container may interleave, so no action receives an aggregate. */
const scenarios = fc.record({
  shape: createShapeArbitraries(false).any.filter(
    (shape) => countAggregates(shape.kind === 'container' ? shape.body : shape) === 0,
  ),
  schedule: scheduleArbitrary,
  failingToken: fc.constantFrom(...TOKENS),
});

function createGraph(store: RecordingStore, shape: Shape, schedule: number[], failingToken?: number) {
  const generator = new GraphGenerator(schedule);
  generator.failingToken = failingToken;
  return generator.createGraph((scope, end) => generator.addShape(scope, shape, end), {
    checkpoint: store.createCheckpoint('live', ON_EMIT),
  });
}

describe('one failing input of a generated graph with a checkpoint', () => {
  it('rejects its own send or is reported to errorLog, and is deleted from the checkpoint', () =>
    fc.assert(
      fc.property(scenarios, async ({ shape, schedule, failingToken }) => {
        const store = new RecordingStore();
        let errorCount = 0;
        const flow = start(createGraph(store, shape, schedule, failingToken), {
          errorLog: () => errorCount++,
        });
        const outputs = recordNotifications(flow.output$.pipe(only(Int))).values;
        const sends = TOKENS.map((token) => flow.send(Int.of(token)).catch(() => errorCount++));
        await waitUntilSettled(Promise.all([...sends, flow.drain()]));
        expect(sortNumbers(outputs)).toEqual(
          TOKENS.filter((token) => errorCount === 0 || token !== failingToken),
        );
        expect(errorCount).toBeLessThan(2);
        expect(store.records).toEqual({});
      }),
      settings,
    ));

  it('is the only input passed to an asynchronous tryCatch handler, and is deleted from the checkpoint', () =>
    fc.assert(
      fc.property(scenarios, async ({ shape, schedule, failingToken }) => {
        const store = new RecordingStore();
        const handled: number[] = [];
        const node = tryCatch(createGraph(store, shape, schedule, failingToken), async (_, input) => {
          await new GraphGenerator([40]).defer(() => {});
          // For a fork's branch, the handler receives the token's value.
          handled.push(typeof input === 'number' ? input : (input as Token<number>).value);
        });
        const outputs = await waitUntilSettled(collectValues(from(TOKENS.map(Int.of)).pipe(node, only(Int))));
        expect([[], [failingToken]]).toContainEqual(handled);
        expect(sortNumbers([...outputs, ...handled])).toEqual(TOKENS);
        expect(store.records).toEqual({});
      }),
      settings,
    ));

  it('stays stored if its error is unhandled, and completes after a restart', () => {
    captureConsoleErrors();
    return fc.assert(
      fc.property(scenarios, async ({ shape, schedule, failingToken }) => {
        const store = new RecordingStore();
        const outputs: number[] = [];
        const run = (tokens: number[], failing?: number) =>
          waitUntilSettled(
            from(tokens.map(Int.of))
              .pipe(createGraph(store, shape, schedule, failing), only(Int))
              .forEach((value) => outputs.push(value)),
          );
        await run(TOKENS, failingToken).catch(() => {});
        expect(outputs).toEqual(expect.arrayContaining(TOKENS.filter((token) => token !== failingToken)));
        await run([], failingToken).catch(() => {});
        await run([]);
        expect(sortNumbers(outputs)).toEqual(TOKENS);
        expect(store.records).toEqual({});
      }),
      settings,
    );
  });
});
