import { Observable, type Subscriber } from 'rxjs';
import { resumeWithError, resumeWithValue, type Continuation } from '../core/observe-result.ts';
import type { Executor, Run } from '../core/run.ts';
import { IntrusiveList } from '../util/intrusive-list.ts';

interface WorkerOwner {
  /** Set once the pool has been stopped. */
  readonly stopState: { readonly reason: unknown } | undefined;
  readonly isDrained: boolean;
  onSlotReleased(worker: PoolWorker, run: Run): void;
}

type RunContinuation = Continuation & { run: Run | undefined };

/** One pair of promise callbacks for all the runs of a worker, instead of two closures for each. */
function createContinuation(): RunContinuation {
  const continuation: RunContinuation = {
    run: undefined,
    onValue: (value) => resumeWithValue(continuation.run!, value),
    onError: (error) => resumeWithError(continuation.run!, error),
  };
  return continuation;
}

/**
 * An inner Observable that occupies one slot of the merge and executes run after run, so that RxJS sees a few long
 * subscriptions instead of one per input. It emits a run each time that run has an output. An unlimited pool has a
 * single worker, which executes all its runs at once.
 */
export class PoolWorker implements Executor {
  readonly runsWithOutput$ = new Observable<Run>((subscriber) => {
    this.subscriber = subscriber;
    if (this.pool.isDrained) subscriber.complete();
    return () => {
      for (const run of this.runs?.toArray() ?? [this.continuation?.run])
        run?.abort(this.pool.stopState?.reason);
    };
  });
  /** Set when the merge subscribes, which it does not beyond its concurrency. */
  subscriber: Subscriber<Run> | undefined = undefined;
  /** Holds the run of a worker in a limited pool. */
  continuation: RunContinuation | undefined;
  private readonly runs: IntrusiveList<Run> | undefined;

  constructor(
    private readonly pool: WorkerOwner,
    readonly index: number,
    readonly isUnlimited: boolean,
  ) {
    this.continuation = isUnlimited ? undefined : createContinuation();
    this.runs = isUnlimited ? new IntrusiveList() : undefined;
  }

  assign(run: Run): void {
    if (this.continuation === undefined) this.runs!.push(run);
    else this.continuation.run = run;
    run.executor = this;
  }

  deliver(run: Run): void {
    this.subscriber!.next(run);
  }

  releaseSlot(run: Run): void {
    if (this.continuation === undefined) this.runs!.remove(run);
    else if (run.cancellation === undefined) this.continuation.run = undefined;
    // A cancelled run may have been abandoned, and its promise then still refers to the old continuation.
    else this.continuation = createContinuation();
    this.pool.onSlotReleased(this, run);
  }
}
