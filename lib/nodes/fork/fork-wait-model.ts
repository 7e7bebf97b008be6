import type { Call } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import type { Instrumentation } from '../../core/instrumentation.ts';
import { Run, type RunOwner } from '../../core/run.ts';
import type { InputQueue } from '../../policies/wait-graph.ts';
import { DEFAULT_WINDOW } from '../../scheduling/reorder-buffer.ts';
import type { PoolSettings } from '../../scheduling/worker-pool.ts';
import type { ForkOptions } from './fork-options.ts';
import type { ForkQueue, RetainedSlot } from './fork-queue.ts';
import { getRecordState } from './record-state.ts';

/** Tells the deadlock detector which calls of a fork wait for which of its runs. */
export class ForkWaitModel implements InputQueue {
  readonly identity: NodeIdentity;
  readonly instrumentation: Instrumentation | undefined;

  constructor(
    private readonly fork: RunOwner,
    private readonly queue: ForkQueue,
    private readonly options: ForkOptions<unknown, unknown>,
    private readonly settings: PoolSettings,
  ) {
    this.identity = fork.identity;
    this.instrumentation = settings.instrumentation;
  }

  isHolder({ call }: Run): boolean {
    const { cancellable } = call;
    return (
      (cancellable instanceof Run && cancellable.owner === this.fork) ||
      this.findRetainedSlot(call) !== undefined
    );
  }

  createBlockedPredicate(holders: readonly Run[]): (call: Call) => boolean {
    const { queue } = this;
    const { output, window = DEFAULT_WINDOW } = this.options;
    const { limit, instrumentation } = this.settings;
    const calls = [...new Set(holders.map(({ call }) => call))];
    const isFull =
      calls.length + (queue.retainedSlots?.abandoned.size ?? 0) >=
      Math.min(limit, instrumentation?.concurrency ?? Infinity);
    const busyKeys = queue.findBusyKeys(
      calls.map((call) => getRecordState(call) ?? this.findRetainedSlot(call)?.state),
    );
    // No output waits for an earlier one unless the order is kept.
    const orderedCalls = output === 'ordered' ? calls.filter((call) => !this.findRetainedSlot(call)) : [];
    const oldestIndex = Math.min(...orderedCalls.map(({ arrivalIndex }) => arrivalIndex));
    return (call) => {
      const isQueued = queue.isQueued(call);
      const state = getRecordState(call);
      // `maxWaitMs` ends this wait. A call that has not returned counts as blocked, so that `returnEarly` comes first.
      if (isQueued && call.hasReturned && state?.deadline !== undefined) return false;
      if (call.hasReturned && call.arrivalIndex > oldestIndex) return true;
      // A call that higher priorities have overtaken, or a retry, needs a slot although it has returned.
      if (!isQueued) return isFull && (queue.isUnstarted(call) || state?.suspension !== undefined);
      return isFull || busyKeys.has(state?.key) || call.arrivalIndex - oldestIndex >= window;
    };
  }

  returnEarly(call: Call): boolean {
    if (call.hasReturned || !this.queue.isQueued(call)) return false;
    this.queue.markReturnedEarly(call);
    call.return();
    return true;
  }

  private findRetainedSlot(call: Call): RetainedSlot | undefined {
    return this.queue.retainedSlots?.slots.values().find((slot) => slot.call === call);
  }
}
