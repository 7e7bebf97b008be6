import { DefinitionError, parallel, start, tryCatch, UnhandledErrors } from 'rx-activity';
import { activity, event, only, UnmatchedEventError, type ActivityOptions } from 'rx-activity/graph';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { RecordingStore } from '../checkpoint/recording-store.ts';
import { collectValues, recordNotifications, captureConsoleErrors } from '../support/index.ts';
import { Int, Ping, connectOutputPin } from './scenarios/graph-recorder.ts';

const createApprovalGraph = (options?: ActivityOptions) =>
  activity(
    'approval',
    (a) =>
      a
        .inputPin(Int, (n) => n.flow('approved'))
        .acceptEvent('approved', Ping, undefined, connectOutputPin)
        .outputPin(Int),
    options,
  );

describe('an event that no armed node accepts', () => {
  it.each([false, true])(
    'rejects its send, and the instance continues (checkpoint: %s)',
    async (isDurable) => {
      const flow = start(
        createApprovalGraph(isDurable ? { checkpoint: new RecordingStore().createCheckpoint('live') } : {}),
      );
      await expect(flow.send(Ping.of())).rejects.toMatchObject({
        name: 'UnmatchedEventError',
        code: 'UNMATCHED_EVENT',
        event: Ping.of(),
        message: expect.stringContaining('event "Ping"') as string,
      });
      await flow.send(Int.of(1));
      expect(await flow.send(Ping.of())).toEqual([Int.of(1)]);
      expect(await flow.drain()).toEqual({ completed: 2, failed: 1, dropped: 0 });
    },
  );

  const source$ = of(Ping.of(), Int.of(1), Ping.of());

  it('ends a pipe with UnhandledErrors after the other inputs have finished', async () => {
    const consoleErrors = captureConsoleErrors();
    const result = recordNotifications(source$.pipe(createApprovalGraph(), only(Int)));
    await vi.waitFor(() => expect(result.error).toBeInstanceOf(UnhandledErrors));
    expect([result.values, consoleErrors]).toEqual([[1], [expect.any(UnmatchedEventError)]]);
  });

  it('is reported to errorLog in a pipe', async () => {
    const errorLog = vi.fn();
    expect(await collectValues(source$.pipe(createApprovalGraph({ errorLog }), only(Int)))).toEqual([1]);
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(
      expect.any(UnmatchedEventError),
      Ping.of(),
      expect.anything(),
    );
  });

  it('is caught by a tryCatch in a pipe, which emits the result of its handler', async () => {
    const node = tryCatch(createApprovalGraph(), (error) =>
      Int.of(error instanceof UnmatchedEventError ? -1 : 0),
    );
    expect(await collectValues(source$.pipe(node, only(Int)))).toEqual([-1, 1]);
  });

  it('fails the caller of a graph that is the target of ctx.send', async () => {
    const graph = createApprovalGraph();
    const node = parallel((_: number[], ctx) => ctx.send(graph, Ping.of()));
    await expect(collectValues(of([0]).pipe(node))).rejects.toBeInstanceOf(UnmatchedEventError);
  });

  it("is discarded with whenUnmatched: 'ignore', also after a round trip through JSON", async () => {
    const OptionalPing = event('Ping', { whenUnmatched: 'ignore' });
    const flow = start(createApprovalGraph());
    expect(await flow.send(OptionalPing.of())).toEqual([]);
    const Count = event<number>('Count', { whenUnmatched: 'ignore' });
    expect(await flow.send(JSON.parse(JSON.stringify(Count.of(1))) as never)).toEqual([]);
    await flow.send(Int.of(1));
    expect(await flow.send(OptionalPing.of())).toEqual([Int.of(1)]);
    expect(await flow.drain()).toEqual({ completed: 4, failed: 0, dropped: 0 });
  });
});

it('rejects an unknown value of whenUnmatched', () => {
  expect(() => event('Ping', { whenUnmatched: 'drop' as never })).toThrow(
    new DefinitionError('event: whenUnmatched must be "reject" or "ignore", but it is "drop"'),
  );
});
