// The regression tests of regressions.spec.ts that need AsyncLocalStorage, which browsers do not have.
import { AsyncLocalStorage } from 'node:async_hooks';
import { fork, start, transaction } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, flushTasks, createRange } from './support/index.ts';
import { AmbientDatabase } from './support/ambient-database.ts';

describe.each([
  [undefined, ['flow', 'flow', 'flow', 'flow']],
  ['sender', [1, 2, 3, 4]],
] as const)('a branch with asyncContext %o', (asyncContext, stores) => {
  it("never sees another sender's store", async () => {
    const storage = new AsyncLocalStorage<unknown>();
    const branch = fork(() => flushTasks().then(() => storage.getStore()), {
      maxParallelTasks: 1,
      asyncContext,
    });
    const { send } = storage.run('flow', () => start(branch));
    const observed = createRange(1, 4).map((n) => storage.run(n, async () => (await send(n)).result));
    expect((await Promise.all(observed)).flat()).toEqual(stores);
  });

  it('neither delays nor inherits an ambient transaction, and can open its own', async () => {
    const db = new AmbientDatabase();
    const logTransaction = () => void db.log.push(`in ${db.ambient.getStore()?.id ?? 'none'}`);
    const ownTransaction = transaction(db, logTransaction);
    const branch = fork(
      async (n: number, ctx) => {
        await flushTasks();
        logTransaction();
        await ctx.send(ownTransaction, n);
      },
      { asyncContext },
    );
    await collectValues(of(1).pipe(transaction(db, (n, ctx) => ctx.send(branch, n))));
    expect(db.log).toEqual(['begin 1', 'commit 1', 'in none', 'begin 2', 'in 2', 'commit 2']);
  });
});
