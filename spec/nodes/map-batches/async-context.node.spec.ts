import { AsyncLocalStorage } from 'node:async_hooks';
import { mapBatches, start } from 'rx-activity';
import { expect, it } from 'vitest';

it.each([
  ['flow', ['flow', 'flow']],
  ['sender', ['first', 'second']],
] as const)(
  "with asyncContext '%s', runs the step in the flow's context and the handlers in %o",
  async (asyncContext, expected) => {
    const storage = new AsyncLocalStorage<string>();
    const step = (records: string[]) => records.map(() => new Error(storage.getStore()));
    const onError = (error: unknown) => [(error as Error).message, storage.getStore()];
    const flow = storage.run('flow', () => start(mapBatches(step, { maxSize: 2, asyncContext, onError })));
    const results = await Promise.all(
      ['first', 'second'].map((name) => storage.run(name, () => flow.sendRequest(name))),
    );
    expect(results).toEqual(expected.map((store) => ['flow', store]));
  },
);
