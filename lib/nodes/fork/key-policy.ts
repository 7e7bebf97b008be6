import type { Call } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import { CancelledError, formatValue, QueueFullError } from '../../core/errors.ts';
import type { Instrumentation } from '../../core/instrumentation.ts';
import { getStoppedKeys } from '../../core/key-reset.ts';
import { SupersededError } from '../../core/outcome.ts';
import type { ForkOptions, PerKeyOptions } from './fork-options.ts';
import type { ForkQueue } from './fork-queue.ts';
import { getRecordState, type RecordState } from './record-state.ts';

/** The fork's side of a {@link KeyPolicy}. */
export interface KeyPolicyHost {
  readonly identity: NodeIdentity;
  /** Fails unstarted calls. None of them starts while the error of another is handled. */
  rejectCalls(calls: readonly Call[], error: Error): void;
}

interface KeyFailure {
  readonly error: unknown;
  readonly arrivalIndex: number;
  /** Whether the later records that were waiting have been rejected. */
  isApplied: boolean;
}

export function needsKeyPolicy({
  whenBusy = 'queue',
  maxQueued = Infinity,
  stopOnError = false,
}: PerKeyOptions): boolean {
  return whenBusy !== 'queue' || maxQueued < Infinity || stopOnError;
}

/** The `perKey` options that drop or fail records: `whenBusy`, `maxQueued` and `stopOnError`. */
export class KeyPolicy {
  /** The unfinished calls of each key, oldest first. */
  private readonly callsByKey = new Map<unknown, Set<Call>>();
  private readonly failures = new Map<unknown, KeyFailure>();
  /** One reason for every dropped record, because creating an error is most of the cost of a drop. */
  private cachedDropReason: SupersededError | undefined = undefined;

  constructor(
    private readonly host: KeyPolicyHost,
    private readonly queue: ForkQueue,
    private readonly options: Pick<ForkOptions<unknown, unknown>, 'perKey' | 'overflow' | 'output'>,
    instrumentation: Instrumentation | undefined,
  ) {
    if (!options.perKey!.stopOnError) return;
    const { flow } = host.identity;
    const listener = instrumentation?.addKeyResetListener(this.resetKey.bind(this));
    if (listener !== undefined) flow.addTeardown(() => listener.remove());
  }

  /** Applies the policies to a call that has just been queued. */
  onQueued(state: RecordState): void {
    const { host } = this;
    const limiter = this.queue.keyLimiter!;
    const { whenBusy = 'queue', maxQueued = Infinity } = this.options.perKey!;
    const calls = this.callsByKey.getOrInsertComputed(state.key, () => new Set());
    const failure = this.failures.get(state.key);
    const excessCount = limiter.countExcessTasks(state);
    calls.add(state.call);
    if (failure !== undefined) host.rejectCalls([state.call], this.createStoppedError(state.key, failure));
    else if (excessCount > maxQueued) {
      const { call } = this.options.overflow === 'dropOldest' ? limiter.findBlockedTask(state)! : state;
      host.rejectCalls([call], new QueueFullError(this.nodeName, maxQueued, 'perKey.maxQueued'));
    } else if (excessCount > 0 && whenBusy === 'ignore') this.dropCall(state.call);
    else if (excessCount > 0 && whenBusy !== 'queue') this.supersede(state, [...calls].slice(0, -1));
  }

  /** Whether one more record with the key of `state` would exceed `perKey.maxQueued`. */
  isKeyFull(state: RecordState): boolean {
    return this.queue.keyLimiter!.countExcessTasks(state) >= (this.options.perKey!.maxQueued ?? Infinity);
  }

  /** Stops the key, if `stopOnError` is set. Its waiting records are rejected by {@link applyFailure}. */
  recordFailure({ key, call }: RecordState, error: unknown): void {
    const { arrivalIndex } = call;
    const isEarliest = arrivalIndex < (this.failures.get(key)?.arrivalIndex ?? Infinity);
    if (!this.options.perKey!.stopOnError || !isEarliest || !this.callsByKey.get(key)?.has(call)) return;
    this.failures.set(key, { error, arrivalIndex, isApplied: false });
    getStoppedKeys(this.host.identity.flow).add(this);
  }

  applyFailure({ key }: RecordState): void {
    const failure = this.failures.get(key);
    if (failure === undefined || failure.isApplied) return;
    failure.isApplied = true;
    const laterCalls = [...(this.callsByKey.get(key) ?? [])].filter(
      (call) => call.arrivalIndex > failure.arrivalIndex && this.queue.isUnstarted(call),
    );
    this.host.rejectCalls(laterCalls, this.createStoppedError(key, failure));
  }

  onEnded({ key, call }: RecordState): void {
    const calls = this.callsByKey.get(key);
    if (calls?.delete(call) && calls.size === 0) this.callsByKey.delete(key);
  }

  resetKey(key: unknown): void {
    this.failures.delete(key);
    if (this.failures.size === 0) getStoppedKeys(this.host.identity.flow).delete(this);
  }

  private get nodeName(): string {
    return this.host.identity.definition.name;
  }

  private supersede(state: RecordState, earlierCalls: Call[]): void {
    const queuedCall = earlierCalls.findLast((call) => this.queue.isQueued(call));
    const call = queuedCall ?? (this.options.perKey!.whenBusy === 'switch' ? earlierCalls[0] : undefined);
    // Otherwise a key that changes often would never reach the front. Ordered output needs the arrival order.
    if (queuedCall !== undefined && this.options.output !== 'ordered') {
      state.order = getRecordState(queuedCall)!.order;
      this.queue.updateRank(state);
    }
    if (call !== undefined) this.dropCall(call);
  }

  private dropCall(call: Call): void {
    this.onEnded(getRecordState(call)!);
    call.cancel((this.cachedDropReason ??= this.createDropReason()));
  }

  private createDropReason(): SupersededError {
    const cause =
      this.options.perKey!.whenBusy === 'ignore'
        ? 'the key was busy'
        : 'a newer record with its key replaced it';
    return new SupersededError(`${this.nodeName}: the record was dropped because ${cause}`);
  }

  private createStoppedError(key: unknown, { error }: KeyFailure): Error {
    return new CancelledError(
      `${this.nodeName}: the record did not start because an earlier one with the key ${formatValue(key)} failed. ` +
        'Call resetKey to let that key run again.',
      { cause: error },
    );
  }
}
