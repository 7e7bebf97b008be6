import { start } from 'rx-activity';
import { activity, token } from 'rx-activity/graph';
import { of, timer, VirtualTimeScheduler } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { recordNotifications, flushTasks } from '../support/index.ts';
import { startSdk } from './sdk.ts';

const Item = token<number>('Item');

describe('in a graph', () => {
  it("parents an action's span to the sender of its input, also after queueing", async () => {
    const { monitor, runInSpan, getSpans, findSpans } = startSdk();
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Item, (n) => n.flow('first'))
          .action(
            'first',
            async (c) => {
              await flushTasks();
              c.forward(Item);
            },
            (n) => n.flow(Item, 'second'),
          )
          .action('second', (c) => runInSpan(`work ${c.tokens(Item).join()}`, () => {})),
      { monitor },
    );
    const flow = runInSpan('boot', () => start(graph));
    await Promise.all([1, 2].map((n) => runInSpan(`request ${n}`, () => flow.send(Item.of(n)))));
    await flow.drain();
    const getParent = (span = getSpans()[0]!) =>
      getSpans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
    for (const n of [1, 2]) {
      const action = getParent(findSpans(`work ${n}`)[0]);
      expect([action?.name, getParent(action)?.name]).toEqual(['second run', `request ${n}`]);
    }
    expect(getParent(findSpans('g invocation')[0])?.name).toBe('boot');
  });

  it('records wait times per action', async () => {
    const { monitor, collectMetrics } = startSdk();
    const scheduler = new VirtualTimeScheduler();
    const graph = activity(
      'g',
      (a) => a.inputPin(Item, (n) => n.flow('slow')).action('slow', () => timer(2000, scheduler)),
      { monitor, scheduler },
    );
    recordNotifications(of(Item.of(1), Item.of(2)).pipe(graph));
    scheduler.flush();
    await flushTasks();
    expect(await collectMetrics()).toMatchObject({
      'rx_activity.wait.duration slow': { count: 2, min: 0, max: 2 },
    });
  });
});
