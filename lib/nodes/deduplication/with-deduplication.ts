import type { SchedulerLike } from 'rxjs';
import type { Call } from '../../core/call.ts';
import { START_SENTINEL, type NodeIdentity, type NodeInstance } from '../../core/definition.ts';
import { DefinitionError, formatValue } from '../../core/errors.ts';
import { COMPLETED, createDroppedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Run } from '../../core/run.ts';
import { inputIdValidator, type InputId } from '../../options/input-id.ts';
import {
  allowInfinity,
  createDurationValidator,
  functionValidator,
  type Validators,
} from '../../options/validators.ts';
import { watchForDeadlock } from '../../policies/deadlock-detector.ts';
import type { InputQueue } from '../../policies/wait-graph.ts';
import { CompletedIds } from './completed-ids.ts';
import { OriginalCall, type PendingIds } from './original-call.ts';

/** The options that keep an input from running twice. */
export interface DeduplicationOptions<In> {
  /** Identifies a record. One whose id is waiting or running does not run, and its sender shares the first result. */
  readonly id?: ((input: In) => InputId) | undefined;
  /** How long an id also counts as a duplicate after it has completed. Default 0. */
  readonly dedupeMs?: number | undefined;
}

export const DEDUPLICATION_VALIDATORS = /* @__PURE__ */ ((): Validators => ({
  id: functionValidator,
  dedupeMs: allowInfinity(createDurationValidator(0)),
}))();

/** A node instance that takes the options of deduplication. */
export interface RejectingInstance extends NodeInstance {
  /** What its inputs wait for, once its runs have sent something. */
  readonly waitModel?: InputQueue | undefined;
  /** Like `submit`, but fails the input with `error` instead of starting it. */
  rejectInput(call: Call, error: unknown): void;
}

type Settings = DeduplicationOptions<unknown> & { readonly scheduler?: SchedulerLike | undefined };

/** Applies `options.id` and `options.dedupeMs` to `instance`. Without them it returns `instance` itself. */
export function withDeduplication(
  instance: RejectingInstance,
  identity: NodeIdentity,
  options: Settings,
): NodeInstance {
  return (options.id ?? options.dedupeMs) === undefined
    ? instance
    : new Deduplicator(instance, identity, options);
}

/** Passes the first call with each id to `target`. To the deadlock detector, it is the queue of the duplicates. */
export class Deduplicator implements NodeInstance, PendingIds, InputQueue {
  private readonly originals = new Map<string, OriginalCall>();
  private readonly completedIds: CompletedIds | undefined;

  /** With `options.id`, `target` must have `rejectInput`. `firstStage` is set if `target` is a chain. */
  constructor(
    private readonly target: NodeInstance & Partial<RejectingInstance>,
    readonly identity: NodeIdentity,
    private readonly options: Settings = {},
    private readonly firstStage?: Deduplicator,
  ) {
    const { dedupeMs = 0, scheduler } = options;
    this.completedIds = dedupeMs > 0 ? new CompletedIds(dedupeMs, identity.flow, scheduler) : undefined;
  }

  submit(call: Call): void {
    const { flow, sender, request } = call.environment;
    let id: string | undefined;
    try {
      id = this.getId(call);
    } catch (error) {
      return this.target.rejectInput!(call, error);
    }
    // `id` is user code, and may have stopped the flow.
    if (flow.abortState !== undefined) return call.end(createDroppedOutcome(flow.abortState.reason));
    if (id === undefined) return this.target.submit(call);
    if (request?.isOwnInput(call)) request.onIdentified(id);
    let original = this.originals.get(id);
    if (original === undefined && !this.completedIds?.has(id)) {
      this.originals.set(id, (original = new OriginalCall(id, call, this)));
      this.target.submit(original);
    } else if (original === undefined || sender?.recordOutput === undefined) call.end(COMPLETED);
    else {
      original.addDuplicate(call);
      if (!call.hasReturned) watchForDeadlock(call, this);
    }
  }

  releaseId(original: OriginalCall, { status }: Outcome): void {
    if (this.originals.get(original.id) !== original) return;
    this.originals.delete(original.id);
    // The first stage may have completed an input that has failed in a later one.
    if (status !== 'completed') this.firstStage?.completedIds?.delete(original.id);
    else if (!this.identity.flow.isStopped) this.completedIds?.add(original.id);
  }

  /** Lets the id option of this first stage also identify the sends to `chain`, which then share the chain's result. */
  extendTo(chain: NodeInstance, identity: NodeIdentity): NodeInstance {
    const submit = chain.submit.bind(chain);
    // An id that throws fails its input in the stage.
    const deduplicator = new Deduplicator(
      { submit, rejectInput: submit },
      identity,
      { id: this.options.id },
      this,
    );
    return {
      submit: (call) => (call.environment.request?.isOwnInput(call) ? deduplicator : chain).submit(call),
      onResultAwaited: (call) => chain.onResultAwaited?.(call),
    };
  }

  onResultAwaited(call: Call): void {
    const original = this.findOriginal(call) ?? call;
    if (original.observer === call.observer) this.target.onResultAwaited?.(original);
    else watchForDeadlock(call, this);
  }

  isHolder(run: Run): boolean {
    return this.target.waitModel?.isHolder(run) ?? false;
  }

  createBlockedPredicate(holders: readonly Run[]): (call: Call) => boolean {
    const holdingCalls = new Set(holders.map(({ call }) => call));
    const isBlocked = this.target.waitModel!.createBlockedPredicate(holders);
    return (duplicate) => {
      const original = this.findOriginal(duplicate)!;
      return holdingCalls.has(original) || isBlocked(original);
    };
  }

  returnEarly(duplicate: Call): boolean {
    if (duplicate.hasReturned) return false;
    duplicate.return();
    return true;
  }

  private findOriginal({ nodeState }: Call): OriginalCall | undefined {
    return nodeState instanceof OriginalCall && nodeState.pendingIds === this ? nodeState : undefined;
  }

  private getId(call: Call): string | undefined {
    const { input, environment } = call;
    if (input === START_SENTINEL) return undefined;
    // The records of a `batch` and the outputs of a stage inherit an id that is not their own.
    if (environment.inputId !== undefined && environment.request?.isOwnInput(call))
      return environment.inputId;
    if (this.options.id === undefined) return undefined;
    const id = this.options.id(input);
    if (inputIdValidator.accepts(id)) return String(id);
    throw new DefinitionError(
      `${this.identity.definition.name}: id must return ${inputIdValidator.expected}, but it returned ${formatValue(id)}`,
    );
  }
}
