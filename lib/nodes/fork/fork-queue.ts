import type { SchedulerLike } from 'rxjs';
import type { Call, Cancellable } from '../../core/call.ts';
import { findOrphans } from '../../core/orphans.ts';
import type { Run } from '../../core/run.ts';
import { moveToUnpooledExecutor } from '../../core/unpooled-run.ts';
import { RetainedSlots } from '../../policies/retained-slots.ts';
import { KeyLimiter } from '../../scheduling/key-limiter.ts';
import { TaskQueue } from '../../scheduling/task-queue.ts';
import { precedes } from '../../util/priority-heap.ts';
import type { ForkOptions } from './fork-options.ts';
import { createRecordState, getRecordState, RetryStage, type RecordState } from './record-state.ts';

/** A slot, and the key of `state`, that an aborted step still occupies. */
export interface RetainedSlot {
  readonly call: Call;
  readonly state: RecordState | undefined;
}

/** Which calls of a fork wait, which have a slot and a key, and which is next. It calls no user code. */
export class ForkQueue {
  /** Ranked if the fork has keys or priorities, or releases slots. */
  readonly queuedCalls = new TaskQueue();
  /** Ranked once there are priorities. */
  readonly readyCalls = new TaskQueue();
  readonly keyLimiter: KeyLimiter<RecordState> | undefined;
  retainedSlots: RetainedSlots<RetainedSlot> | undefined = undefined;
  /** Ready calls, runs and retained slots. */
  occupiedCount = 0;
  /** The runs that have given up their slot between two attempts. */
  suspendedCount = 0;
  /** The calls that have returned to break a deadlock, and are still queued. */
  private earlyReturnedCalls: Set<Call> | undefined = undefined;
  /** The records that one key had admitted together before there were priorities. Only the first of each is runnable. */
  private admittedGroups: Map<unknown, Set<RecordState>> | undefined = undefined;

  /** `fork` is the `cancellable` of each unstarted call. `onCapacity` is called when a timer or an orphan frees a slot or key. */
  constructor(
    private readonly fork: Cancellable,
    { key, perKey = {}, retry }: ForkOptions<unknown, unknown>,
    scheduler: SchedulerLike | undefined,
    private readonly onCapacity: () => void,
  ) {
    const { queuedCalls } = this;
    this.keyLimiter =
      key &&
      new KeyLimiter<RecordState>(perKey, scheduler, queuedCalls.markRunnable.bind(queuedCalls), onCapacity);
    if (key !== undefined || retry?.releaseSlot) queuedCalls.enableRanking();
  }

  get hasPriorities(): boolean {
    return this.readyCalls.isRanked;
  }

  isUnstarted(call: Call): boolean {
    return call.cancellable === this.fork;
  }

  /** Whether `call` has neither a slot nor a run. */
  isQueued(call: Call): boolean {
    return this.isUnstarted(call) && (!call.hasReturned || this.earlyReturnedCalls?.has(call) === true);
  }

  /** Call before a queued call returns. */
  markReturnedEarly(call: Call): void {
    (this.earlyReturnedCalls ??= new Set()).add(call);
  }

  /** Ranks the calls that are waiting already. */
  enablePriorities(): void {
    const { queuedCalls, readyCalls } = this;
    if (this.keyLimiter !== undefined) this.keyLimiter.maxUnstartedCount = 1;
    for (const calls of queuedCalls.isRanked ? [readyCalls] : [readyCalls, queuedCalls]) {
      calls.enableRanking();
      for (const call of calls.toArray()) calls.markRunnable(getRecordState(call) ?? createRecordState(call));
    }
    if (this.keyLimiter !== undefined) this.groupAdmittedRecords();
  }

  /** Call after a change to the `priority` or `order` of `state`. */
  updateRank(state: RecordState): void {
    this.queuedCalls.updateRank(state);
    this.readyCalls.updateRank(state);
  }

  push(call: Call): void {
    this.queuedCalls.push(call);
    if (this.queuedCalls.isRanked) this.requestAdmission(getRecordState(call)!);
  }

  /** Gives a slot to `queuedCalls.next`. */
  markReady(call: Call): void {
    this.grantSlot(call);
    this.readyCalls.push(call);
    if (this.hasPriorities) this.readyCalls.markRunnable(getRecordState(call)!);
  }

  /** A ready call that waits for a worker or a limiter is overtaken by a queued one with a higher priority. */
  findNextCall(): Call {
    const readyCall = this.readyCalls.next!;
    const queuedCall = this.hasPriorities ? this.queuedCalls.next : undefined;
    return queuedCall && precedes(getRecordState(queuedCall)!, getRecordState(readyCall)!)
      ? queuedCall
      : readyCall;
  }

  /** Removes the result of {@link findNextCall}, which starts now. Returns its run if this is a retry. */
  take(call: Call): Run | undefined {
    if (call === this.readyCalls.next) this.readyCalls.remove(call);
    else this.grantSlot(call);
    const state = getRecordState(call);
    if (this.admittedGroups !== undefined) this.leaveAdmittedGroup(state!);
    this.keyLimiter?.recordStart(state!);
    if (state?.suspension === undefined) return undefined;
    const { run } = state.suspension;
    run.executor!.releaseSlot(run);
    state.suspension = undefined;
    this.suspendedCount--;
    return run;
  }

  /** Removes a call that has not started and never will. */
  withdraw(call: Call): void {
    if (this.isQueued(call)) this.removeQueuedCall(call);
    else this.removeReadyCall(call);
    call.cancellable = undefined;
    if (this.admittedGroups !== undefined) this.leaveAdmittedGroup(getRecordState(call)!);
    this.keyLimiter?.withdraw(getRecordState(call)!, false);
  }

  /** Releases the slot and the key of a run that has ended, once its orphans have too. */
  releaseSlot(run: Run): void {
    const state = getRecordState(run.call);
    const orphans = findOrphans(run);
    if (orphans === undefined) return this.releaseSlotAndKey(state);
    this.retainedSlots ??= new RetainedSlots(this.onCapacity);
    this.retainedSlots.retain(orphans, { call: run.call, state }, this.releaseSlotAndKey.bind(this, state));
  }

  /** Moves a run that is between two attempts to `stage`. It keeps its key. Returns whether it had a slot until now. */
  suspend(run: Run, stage: RetryStage): boolean {
    const state = getRecordState(run.call)!;
    const hasSlot = state.suspension === undefined;
    state.suspension = { run, stage };
    if (stage === RetryStage.Queued) this.requestAdmission(state);
    if (!hasSlot) return false;
    this.suspendedCount++;
    this.occupiedCount--;
    moveToUnpooledExecutor(run);
    return true;
  }

  /** The next attempt of a suspended run will not start. */
  dequeueRetry(state: RecordState): void {
    const { stage } = state.suspension!;
    if (stage === RetryStage.Delayed) return;
    state.suspension!.stage = RetryStage.Delayed;
    if (stage === RetryStage.Ready) this.removeReadyCall(state.call);
    else this.queuedCalls.unmarkRunnable(state);
    this.keyLimiter?.withdraw(state, true);
  }

  /** A suspended run has ended. */
  endSuspension(state: RecordState): void {
    this.dequeueRetry(state);
    state.suspension = undefined;
    this.suspendedCount--;
    this.keyLimiter?.release(state);
  }

  /** Any call or retry that needs a worker. */
  findAnyCall(): Call | undefined {
    return this.queuedCalls.first ?? this.queuedCalls.next ?? this.readyCalls.first;
  }

  /** A call whose key only abandoned orphans could release. */
  findCallOfAbandonedKey(): Call | undefined {
    return this.findBusyKeys([...this.retainedSlots!.abandoned.values()].map(({ state }) => state))
      .values()
      .map((state) => this.keyLimiter!.findBlockedTask(state)?.call)
      .find(Boolean);
  }

  /** The keys whose concurrency `holders` use up, each with one of its holders. */
  findBusyKeys(holders: readonly (RecordState | undefined)[]): Map<unknown, RecordState> {
    const keyHolders = holders.filter((state): state is RecordState => state?.keyState !== undefined);
    const groups = [...Map.groupBy(keyHolders, ({ key }) => key)];
    return new Map(
      groups.flatMap(([key, states]) =>
        states.length < this.keyLimiter!.maxHolderCount ? [] : [[key, states[0]!]],
      ),
    );
  }

  private groupAdmittedRecords(): void {
    const states = [...this.readyCalls.toArray(), ...this.queuedCalls.toArray()]
      .map((call) => getRecordState(call)!)
      .filter(({ blockedNode, suspension }) => (blockedNode ?? suspension) === undefined);
    for (const [key, group] of Map.groupBy(states, (state) => state.key)) {
      if (group.length > 1) (this.admittedGroups ??= new Map()).set(key, new Set(group));
      for (const state of group.slice(1)) this.getQueueOf(state).unmarkRunnable(state);
    }
  }

  private leaveAdmittedGroup(state: RecordState): void {
    const group = this.admittedGroups!.get(state.key);
    const [first, second] = group ?? [];
    if (group?.delete(state) !== true) return;
    if (first === state) this.getQueueOf(second!).markRunnable(second!);
    if (group.size === 1) this.admittedGroups!.delete(state.key);
  }

  private getQueueOf({ call }: RecordState): TaskQueue {
    return this.isQueued(call) ? this.queuedCalls : this.readyCalls;
  }

  private requestAdmission(state: RecordState): void {
    if (this.keyLimiter === undefined) this.queuedCalls.markRunnable(state);
    else this.keyLimiter.acquire(state);
  }

  private grantSlot(call: Call): void {
    const state = getRecordState(call);
    this.occupiedCount++;
    if (state?.suspension === undefined) return this.removeQueuedCall(call);
    this.queuedCalls.unmarkRunnable(state);
    state.suspension.stage = RetryStage.Ready;
  }

  private releaseSlotAndKey(state: RecordState | undefined): void {
    this.occupiedCount--;
    this.keyLimiter?.release(state!);
  }

  private removeReadyCall(call: Call): void {
    this.readyCalls.remove(call);
    this.occupiedCount--;
  }

  private removeQueuedCall(call: Call): void {
    this.queuedCalls.remove(call);
    this.earlyReturnedCalls?.delete(call);
    getRecordState(call)?.deadline?.remove();
  }
}
