import type { Call } from '../../core/call.ts';
import { NodeIdentity, type Definition, type NodeInstance } from '../../core/definition.ts';
import type { Flow } from '../../core/flow.ts';
import { createDroppedOutcome } from '../../core/outcome.ts';
import { SerialInputQueue } from '../../core/serial-input-queue.ts';
import { UpstreamStages } from '../../core/upstream-stages.ts';

/** One stage of a chain in one flow. */
export class Stage {
  readonly upstream = new UpstreamStages();
  /** As in a pipe, a node without a queue of its own gets one input at a time. The first stage is left to its caller. */
  private readonly inputQueue: SerialInputQueue | undefined;
  private readonly isRepeated: boolean;
  private cachedInstance: NodeInstance | undefined = undefined;
  /** The reasons of the calls that were cancelled in `inputQueue`. */
  private readonly cancellations = new WeakMap<Call, { readonly reason: unknown }>();

  constructor(
    private readonly flow: Flow,
    readonly definition: Definition,
    readonly next: Stage | undefined,
    { isFirst, isRepeated }: { readonly isFirst: boolean; readonly isRepeated: boolean },
  ) {
    this.isRepeated = isRepeated;
    this.inputQueue =
      isFirst || definition.hasInputQueue
        ? undefined
        : new SerialInputQueue({ submit: this.submitUnlessCancelled.bind(this) });
  }

  /** A repeated node gets slots of its own, because its runs in the earlier stage keep theirs while they wait for it. */
  get instance(): NodeInstance {
    const { definition, flow } = this;
    return (this.cachedInstance ??= this.isRepeated
      ? definition.instantiate(new NodeIdentity(definition, flow))
      : flow.getInstance(definition));
  }

  submit(call: Call): void {
    const { abortState } = this.flow;
    for (let stage = this.next; stage !== undefined; stage = stage.next) stage.upstream.retain();
    if (abortState !== undefined) call.end(createDroppedOutcome(abortState.reason));
    else (this.inputQueue ?? this.instance).submit(call);
  }

  cancel(call: Call, reason: unknown): void {
    if (call.cancellable !== undefined) call.cancel(reason);
    else this.cancellations.set(call, { reason });
  }

  onCallAccepted(): void {
    this.inputQueue?.drainQueue();
  }

  onCallEnded(): void {
    for (let stage = this.next; stage !== undefined; stage = stage.next) stage.upstream.release();
  }

  private submitUnlessCancelled(call: Call): void {
    const cancellation = this.cancellations.get(call);
    call.nodeState = undefined;
    if (cancellation === undefined) this.instance.submit(call);
    else call.end(createDroppedOutcome(cancellation.reason));
  }
}
