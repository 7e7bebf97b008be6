import { DefinitionError, fork, iterative, start, transaction, tryCatch } from 'rx-activity';
import { concat, of, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  throwValue,
  RecordingDatabase,
  trackPromise,
} from '../support/index.ts';

const testError = new Error('boom');

describe('transaction', () => {
  it('runs one transaction per piped record serially, and emits after the commit', async () => {
    const db = new RecordingDatabase();
    const node = transaction(db, (n: number, ctx) => of(`${n} in ${ctx.transaction.id}`));
    of(7, 8)
      .pipe(node)
      .subscribe((output) => db.log.push(output));
    await flushTasks();
    expect(db.log).toEqual(['begin 1', 'commit 1', '7 in 1', 'begin 2', 'commit 2', '8 in 2']);
  });

  it('rolls back on an error, and emits no output for that record', async () => {
    const db = new RecordingDatabase();
    const body = () =>
      concat(
        of('partial'),
        throwError(() => testError),
      );
    const recorded = recordNotifications(of(1, 2).pipe(transaction(db, body)));
    await flushTasks();
    expect(recorded).toMatchObject({ values: [], error: testError });
    expect(db.log).toEqual(['begin 1', 'rollback 1']);
  });

  it('passes a commit error to an enclosing tryCatch, without a handle, and continues', async () => {
    const db = new RecordingDatabase();
    db.beforeCommit = ({ id }) => id === 1 && throwValue(testError);
    const node = tryCatch(
      transaction(db, (n: number) => n),
      (error, n, ctx) => [error, n, ctx.transaction],
    );
    expect(await collectValues(of(1, 2).pipe(node))).toEqual([[testError, 1, undefined], 2]);
  });

  it('propagates the error of a database that fails to begin', async () => {
    const body = vi.fn();
    await expect(start(transaction({ transaction: () => throwValue(testError) }, body)).send(1)).rejects.toBe(
      testError,
    );
    expect(body).not.toHaveBeenCalled();
  });

  it('rejects a database that does not await work', async () => {
    const db = { transaction: (work: (handle: null) => unknown) => work };
    await expect(start(transaction(db, vi.fn())).send(1)).rejects.toBeInstanceOf(DefinitionError);
  });

  it('emits only the outputs of the last attempt when the database retries', async () => {
    const db = { transaction: (work: (attempt: number) => Promise<void>) => work(1).then(() => work(2)) };
    expect(await collectValues(of('a').pipe(transaction(db, (_, ctx) => ctx.transaction)))).toEqual([2]);
  });

  it('passes the handle to nodes that the body awaits', async () => {
    const db = new RecordingDatabase();
    const inner = iterative(async (_: number[], ctx) => ctx.transaction);
    expect(await start(transaction(db, inner)).send([1, 2])).toEqual([{ id: 1 }, { id: 1 }]);
  });

  it('isolates the transactions of concurrent sends', async () => {
    const db = new RecordingDatabase();
    const inner = iterative(async (_: number[], ctx) => ctx.transaction, {
      interleave: true,
    });
    const { send } = start(transaction(db, inner));
    const replies = await Promise.all([send([1]), send([2])]);
    expect(replies).toEqual([[{ id: 1 }], [{ id: 2 }]]);
  });

  it('rolls back on a stop, once the body has ended', async () => {
    const db = new RecordingDatabase();
    const manualStep = new ManualStep();
    const recorded = recordNotifications(of(1, 2).pipe(transaction(db, manualStep.step)));
    await flushTasks();
    recorded.unsubscribe();
    expect(manualStep.ctx(1).signal.aborted).toBe(true);
    await manualStep.finish(1);
    expect(db.log).toEqual(['begin 1', 'rollback 1']);
  });

  it('does not run the body of a send that was cancelled while it waited for a connection', async () => {
    const connected = createDeferred();
    const body = vi.fn();
    const db = { transaction: (work: (handle: null) => unknown) => connected.promise.then(() => work(null)) };
    const flow = start(transaction(db, body));
    const controller = new AbortController();
    trackPromise(flow.send(1, { signal: controller.signal }));
    controller.abort();
    connected.resolve();
    expect(await flow.drain()).toEqual({ completed: 0, failed: 0, dropped: 1 });
    expect(body).not.toHaveBeenCalled();
  });
});

describe('a branch forked inside a transaction', () => {
  it('receives no transaction handle', async () => {
    const branch = fork((_: number, ctx) => [ctx.transaction]);
    expect(await collectValues(of(1).pipe(transaction(new RecordingDatabase(), branch)))).toEqual([
      [undefined],
    ]);
  });

  it('delays the completion of the flow, but not the commit', async () => {
    const db = new RecordingDatabase();
    const manualStep = new ManualStep();
    const recorded = recordNotifications(of(1, 2).pipe(transaction(db, fork(manualStep.step))));
    await flushTasks();
    expect(db.log.toSorted()).toEqual(['begin 1', 'begin 2', 'commit 1', 'commit 2']);
    expect(recorded.state).toBe('open');
    await manualStep.finishAll();
    expect(recorded).toMatchObject({ values: [1, 2], state: 'completed' });
  });

  it('continues after a rollback', async () => {
    const db = new RecordingDatabase();
    const manualStep = new ManualStep();
    const branch = fork(manualStep.step);
    const recorded = recordNotifications(
      of(1).pipe(transaction(db, (n, ctx) => ctx.send(branch, n).then(() => throwValue(testError)))),
    );
    await flushTasks();
    expect(db.log).toEqual(['begin 1', 'rollback 1']);
    expect([manualStep.ctx(1).signal.aborted, recorded.state]).toEqual([false, 'open']);
    await manualStep.finish(1);
    expect(recorded.error).toBe(testError);
  });

  it('does not cause a rollback when it fails', async () => {
    const db = new RecordingDatabase();
    const node = tryCatch(transaction(db, fork(throwValue)), (_, __, ctx) => [ctx.transaction]);
    expect(await collectValues(of(1).pipe(node))).toEqual([[undefined]]);
    expect(db.log).toEqual(['begin 1', 'commit 1']);
  });
});
