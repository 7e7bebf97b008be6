import { CallEnvironment } from '../../core/call-environment.ts';
import { Call, createCallObserver } from '../../core/call.ts';
import { START_SENTINEL } from '../../core/definition.ts';
import { formatValue, InputError } from '../../core/errors.ts';
import { createDroppedOutcome, type Outcome } from '../../core/outcome.ts';
import { isObject } from '../../options/validators.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import { noop } from '../../util/noop.ts';
import type { QueueNode } from '../../util/queue.ts';
import type { Vertex } from '../graph-index.ts';
import type { GraphEvent, Token } from '../tokens.ts';
import { Lineage } from './lineage.ts';
import { PathHash } from './path-hash.ts';
import type { GraphPlan } from './plan.ts';
import type { Tokens } from './token-list.ts';
import { TokenOwner, type OwnedWork } from './token-owner.ts';

type InputValue = Tokens | GraphEvent;

/** One emission into a graph. Its call stays open while any work with its lineage is active. */
export class Input extends TokenOwner {
  readonly lineage: Lineage;
  /** The value that the source emitted, if an error handler may need it. */
  readonly sourceValue: unknown;
  readonly isEvent: boolean;
  /** Called when its foreground work has ended, or all of its work. Absent once the call has ended. */
  listener: { onSettled(input: Input): void } | undefined = undefined;
  openNode: QueueNode<Input> | undefined = undefined;
  unacceptedNode: QueueNode<Input> | undefined = undefined;
  cancellation: Outcome | undefined = undefined;
  /** An error of this input alone. Its call ends with it, and the instance continues. */
  failure: Outcome | undefined = undefined;
  /** Present if its source replays it after a restart. */
  fingerprint: number | undefined = undefined;
  /** Present if it has a sender, who may cancel it. */
  cancellableWork: Set<OwnedWork> | undefined = undefined;
  /** Whether the loss of its tokens has been reported. */
  isDropped = false;
  private hasEnded = false;
  private workCount = 0;
  private foregroundCount = 0;

  constructor(
    readonly call: Call,
    { root, canDropTokens, durability }: GraphPlan,
    /** Cleared when it is dispatched to the graph. */
    public value: InputValue | undefined,
  ) {
    super();
    this.isStartInput = call.input === START_SENTINEL;
    const environment = CallEnvironment.createChild(root.definition, call.observer);
    const { errorBoundary, meta, transaction, taskGroup, id } = environment;
    this.isEvent = value !== undefined && 'event' in value;
    const needsSourceValue = this.isEvent || canDropTokens || errorBoundary !== undefined;
    this.sourceValue = needsSourceValue && !this.isStartInput ? call.input : undefined;
    // Runs are made under a child call, so that a send from an action finds the graph among its ancestors.
    const innerCall = new Call(undefined, createCallObserver(environment, undefined, noop));
    innerCall.arrivalIndex = call.arrivalIndex;
    this.lineage = new Lineage(this, innerCall, meta, captureAsyncContext(), transaction);
    // A graph with a checkpoint stores the input, and has ids of its own.
    if (taskGroup.acknowledgeEarly === undefined || durability !== undefined) return;
    this.ackInput = this;
    if (id !== undefined) this.lineage.pathHash = PathHash.createRoot(id);
  }

  get hasWork(): boolean {
    return this.workCount > 0;
  }

  /** The outcome that overrides the instance's for this input. */
  get ownOutcome(): Outcome | undefined {
    return this.cancellation ?? this.failure;
  }

  retain(isBackground: boolean): void {
    this.workCount++;
    if (!isBackground) this.foregroundCount++;
  }

  release(isBackground: boolean): void {
    if (!isBackground) this.foregroundCount--;
    if (--this.workCount === 0 || (this.foregroundCount === 0 && !isBackground))
      this.listener?.onSettled(this);
  }

  cancel(reason: unknown): void {
    this.cancellation ??= createDroppedOutcome(reason);
  }

  markDropped(): void {
    this.isDropped = true;
    this.call.environment.request?.onDropped();
  }

  end(outcome: Outcome): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.listener = undefined;
    this.openNode?.remove();
    this.unacceptedNode?.remove();
    this.call.end(outcome);
    this.lineage.call.end(outcome);
  }
}

/** Validates an emission and copies it, so that each incoming token has a new identity. */
export function parseInputValue(input: unknown, root: Vertex): InputValue {
  if (isObject(input) && typeof input.event === 'string' && 'value' in input) {
    return { event: input.event, value: input.value };
  }
  const items = typeof input === 'object' && input !== null && Symbol.iterator in input ? input : [input];
  const pins = root.pins!.inputPin;
  const tokens: Token[] = [];
  for (const item of items as Iterable<unknown>) {
    if (!isObject(item) || typeof item.type !== 'string') {
      throw new InputError(
        `${root.name}: an input must be a token, an array of tokens or one event, but it ` +
          `${item === input ? 'is' : 'holds'} ${formatValue(item)}. Make a token with Type.of(value).`,
      );
    }
    if (!pins.has(item.type)) {
      const pinTypes = [...pins.keys()].map(formatValue).join(', ');
      throw new InputError(
        `${root.name}: no input pin takes ${formatValue(item.type)}, so the whole batch is refused. ` +
          (pinTypes === '' ? 'The activity has no input pins.' : `Its pins take ${pinTypes}.`),
      );
    }
    tokens.push({ type: item.type, value: item.value });
  }
  return tokens;
}
