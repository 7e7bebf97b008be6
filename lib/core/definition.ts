import type { SchedulerLike } from 'rxjs';
import type { Call, CallObserver } from './call.ts';
import type { Context } from './context.ts';
import type { Emission } from './emission.ts';
import type { Flow } from './flow.ts';
import { DEFINITION } from './node-types.ts';
import { createUniqueId } from './provenance.ts';

/** A user function, as the runtime sees it. */
export type AnyStep = (input: unknown, ctx: Context) => unknown;

export type AnyHandler = (error: unknown, input: unknown, ctx: Context) => unknown;

/** The immutable description of a node, independent of any flow. */
export interface Definition {
  readonly name: string;
  /** Whether it queues its own inputs. If not, a pipe submits them one at a time. */
  readonly hasInputQueue: boolean;
  /** Whether it returns to its caller before its outputs exist, as a fork does. */
  readonly isBackground: boolean;
  /** Whether the flow's adapter must submit {@link START_SENTINEL} before any input. */
  readonly startsWithFlow?: boolean | undefined;
  readonly errorLog?: AnyHandler | undefined;
  readonly notify?: ((value: unknown) => unknown) | undefined;
  readonly scheduler?: SchedulerLike | undefined;
  instantiate(identity: NodeIdentity): NodeInstance;
}

export const START_SENTINEL: readonly never[] = /* @__PURE__ */ Object.freeze([]);

/** A node's state in one flow. */
export interface NodeInstance {
  /** Takes the input. The node must then send the call's signals. */
  submit(call: Call): void;
  /**
   * Queues a piped input without allocating a call for it. `observer` is the same for every input, and needs no
   * signal except outputs. `emission` is paused until the input is accepted. Returns false if the input must be submitted as a call.
   */
  trySubmitValue?(input: unknown, observer: CallObserver, emission: Emission | undefined): boolean;
  /** A run has begun to await the `result` of `call`. */
  onResultAwaited?(call: Call): void;
  /** Sets the priority of `call`, which this node has and has not started. */
  setPriority?(call: Call, priority: number): void;
}

/** One node in one flow. It assigns the arrival indexes and ids of its inputs. */
export class NodeIdentity {
  arrivalCount = 0;
  private cachedId: string | undefined = undefined;

  constructor(
    readonly definition: Definition,
    readonly flow: Flow,
  ) {}

  get id(): string {
    return (this.cachedId ??= createUniqueId());
  }

  assignArrivalIndex(call: Call): void {
    call.arrivalIndex = this.arrivalCount++;
  }

  getCallId(call: Call): string {
    return call.environment.id ?? `${this.id}-${call.arrivalIndex}`;
  }
}

export function getDefinition(value: unknown): Definition | undefined {
  return typeof value === 'function' ? (value as { [DEFINITION]?: Definition })[DEFINITION] : undefined;
}
