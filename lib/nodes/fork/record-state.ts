import { assertSynchronousResult } from '../../core/assert-synchronous-result.ts';
import type { Call } from '../../core/call.ts';
import { DefinitionError, formatValue } from '../../core/errors.ts';
import type { Meta } from '../../core/meta.ts';
import type { Run } from '../../core/run.ts';
import { priorityValidator } from '../../options/validators.ts';
import type { Deadline } from '../../scheduling/deadline-queue.ts';
import type { KeyedTask } from '../../scheduling/key-limiter.ts';
import type { RankedTask } from '../../scheduling/task-queue.ts';
import type { AsyncContext } from '../../util/async-context.ts';

/** Where a run is between two attempts, after it has given up its slot. Delayed → Queued → Ready. */
export const enum RetryStage {
  Delayed,
  Queued,
  Ready,
}

/** The `nodeState` of a call. A fork allocates it only if an option needs it. */
export interface RecordState extends RankedTask, KeyedTask {
  key: unknown;
  meta: Readonly<Meta> | undefined;
  asyncContext: AsyncContext | undefined;
  deadline: Deadline<Call> | undefined;
  suspension: { readonly run: Run; stage: RetryStage } | undefined;
}

export const getRecordState = (call: Call): RecordState | undefined =>
  call.nodeState as RecordState | undefined;

/** Gives `call`, which has its arrival index, a state. */
export function createRecordState(call: Call, key?: unknown): RecordState {
  return (call.nodeState = {
    call,
    priority: 0,
    order: call.arrivalIndex,
    heapIndex: 0,
    key,
    keyState: undefined,
    blockedNode: undefined,
    meta: undefined,
    asyncContext: undefined,
    deadline: undefined,
    suspension: undefined,
  });
}

export function validateKey(key: unknown, nodeName: string): unknown {
  if (!Array.isArray(key)) return assertSynchronousResult(key, nodeName, 'key');
  throw new DefinitionError(
    `${nodeName}: key returned an array, which equals no other; join its parts into a string`,
  );
}

export function validatePriority(priority: unknown, nodeName: string): number {
  if (priorityValidator.accepts(priority)) return priority as number;
  throw new DefinitionError(
    `${nodeName}: priority must return a number, but it returned ${formatValue(priority)}`,
  );
}
