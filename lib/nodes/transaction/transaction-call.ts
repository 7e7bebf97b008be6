import { isObservable } from 'rxjs';
import type { Call, Cancellable } from '../../core/call.ts';
import type { Definition, NodeIdentity } from '../../core/definition.ts';
import { DefinitionError, formatValue } from '../../core/errors.ts';
import { invokeAndObserve, type ResultObserver } from '../../core/observe-result.ts';
import { DEFAULT_POSITION } from '../../core/provenance.ts';
import { Run, type RunOwner } from '../../core/run.ts';
import { startUnpooledRun } from '../../core/unpooled-run.ts';
import type { AcceptanceLimiter } from '../../scheduling/acceptance-limiter.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import { Deferred } from '../../util/deferred.ts';
import { noop } from '../../util/noop.ts';
import { AttemptState, TransactionAttempt } from './transaction-attempt.ts';

interface CallableDatabase {
  transaction(work: (handle: unknown) => Promise<void>): unknown;
}

function createSynchronousDriverError(reason: string, options?: ErrorOptions): DefinitionError {
  return new DefinitionError(
    `transaction: db.transaction(work) ${reason}, so it does not await work before it commits. Use an ` +
      'asynchronous driver, or run the synchronous transaction inside an ordinary step. A stub that commits ' +
      'nothing must be an async function.',
    options,
  );
}

const RESOLVED = /* @__PURE__ */ Promise.resolve();

/** One input, from before its transaction opens until its outputs have been accepted. */
export class TransactionCall implements Cancellable, RunOwner, ResultObserver {
  readonly position = DEFAULT_POSITION;
  readonly run: Run;
  /** For the latest call of `work`. A database that retries after a conflict makes several. */
  private attempt: TransactionAttempt | undefined = undefined;
  /** What the latest call of `work` returned. */
  private workPromise: Promise<void> | undefined = undefined;
  private holdsClosingSlot = false;

  constructor(
    readonly identity: NodeIdentity,
    private readonly db: CallableDatabase,
    readonly body: Definition,
    readonly call: Call,
    readonly closingLimiter: AcceptanceLimiter,
  ) {
    this.run = new Run(this, call, call.input, call, captureAsyncContext(), call.environment.meta);
    call.cancellable = this;
  }

  begin(): void {
    startUnpooledRun(this.run, ({ flow }) => {
      flow.suspensionCount++;
      invokeAndObserve(() => this.open(), this);
    });
  }

  onResume(isPromise: boolean): Promise<void> | undefined {
    return this.identity.flow.timeSlicer.getPendingYield(isPromise);
  }

  /** The values of an Observable from `db.transaction` are ignored. */
  emit(): void {}

  /** The database has committed. */
  resolve(): void {
    const { run, attempt } = this;
    if (attempt?.failure !== undefined) return this.fail(attempt.failure.error);
    if (attempt?.state !== AttemptState.Settled) {
      const message =
        this.workPromise === undefined
          ? 'never called work. If the library opens a transaction in another way, as Kysely does, pass an ' +
            'adapter: { transaction: (work) => db.transaction().execute(work) }'
          : 'settled before the promise returned by work. It must await work(handle).';
      return this.fail(new DefinitionError(`transaction: db.transaction(work) ${message}`));
    }
    for (const value of attempt.takeBufferedOutputs()) run.emit(value);
    run.resolve(undefined);
  }

  fail(error: unknown): void {
    this.run.asyncContext.run(this.onRolledBack.bind(this), error);
  }

  onRunEnded(): void {
    this.endIfComplete();
    if (this.holdsClosingSlot) this.closingLimiter.release();
  }

  abort(reason: unknown): void {
    this.run.abort(reason);
    this.attempt?.bodyCall.cancel(reason);
  }

  /** The body has returned, so its own limit no longer counts this input. */
  onBodyReturned(): void {
    if (this.holdsClosingSlot || this.run.hasEnded) return;
    this.holdsClosingSlot = true;
    this.closingLimiter.acquire();
  }

  /** Ends the call once both the transaction and the body's own work have ended. */
  endIfComplete(): void {
    const { run, attempt, call } = this;
    if (!run.hasEnded) return;
    if (run.outcome.ok) call.return(attempt?.reply);
    const outcome = run.outcome.ok ? attempt?.outcome : run.outcome;
    const isBodyActive =
      attempt !== undefined && attempt.outcome === undefined && !attempt.bodyCall.hasReturned;
    if (outcome !== undefined && !isBodyActive && call.cancellable === this) call.end(outcome);
  }

  /** Calls `db.transaction`, and throws if that has already called `work` and ended the transaction. */
  private open(): unknown {
    let result: unknown;
    try {
      result = this.db.transaction(this.work.bind(this));
    } catch (cause) {
      if (this.workPromise === undefined) throw cause;
      throw createSynchronousDriverError('threw synchronously after calling work', { cause });
    }
    if (this.workPromise === undefined) return result;
    if (result === this.workPromise)
      throw createSynchronousDriverError('returned the promise from work itself');
    const isPromise = typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then === 'function';
    if (isPromise || isObservable(result)) return result;
    throw createSynchronousDriverError(`returned ${formatValue(result)} instead of a promise`);
  }

  /** The callback of `db.transaction`. */
  private work(handle: unknown): Promise<void> {
    // An async adapter hides the result of Drizzle's synchronous drivers, but their handle identifies them.
    if ((handle as { resultKind?: unknown } | undefined)?.resultKind === 'sync')
      throw createSynchronousDriverError('passed the handle of a synchronous Drizzle driver');
    const completion = new Deferred<void>();
    // Two microtasks, so that a driver that does not await the promise ends the run before the body would start.
    void RESOLVED.then(noop).then(this.startAttempt.bind(this, handle, completion));
    return (this.workPromise = completion.promise);
  }

  private startAttempt(handle: unknown, completion: Deferred<void>): void {
    if (this.run.isWorking) return (this.attempt = new TransactionAttempt(this, handle, completion)).start();
    const message = 'transaction: work was called after db.transaction(work) had settled';
    completion.reject(new DefinitionError(message), true);
  }

  private onRolledBack(error: unknown): void {
    const { run, attempt } = this;
    if (attempt?.failure?.status === 'dropped') run.abort(attempt.failure.error);
    if (attempt?.bodyCall.hasReturned === false) attempt.bodyCall.cancel(error);
    if (attempt?.failure !== undefined) run.meta = attempt.bodyCall.getHandlerMeta(attempt.failure);
    // The rollback has confined a failed statement to this transaction, which may be a savepoint of the outer one.
    run.transaction = undefined;
    run.fail(error);
  }
}
