import { captureAsyncContext, type AsyncContext } from '../util/async-context.ts';
import { IntrusiveList } from '../util/intrusive-list.ts';
import { Trampoline } from '../util/trampoline.ts';
import type { Call } from './call.ts';
import type { NodeInstance } from './definition.ts';
import { createDroppedOutcome } from './outcome.ts';

/** The queue of a pipe in front of a node that has none. It submits the next input when the last one is accepted. */
export class SerialInputQueue implements NodeInstance {
  /** The `nodeState` of each is its async context. */
  private readonly calls = new IntrusiveList<Call>();
  private readonly trampoline = new Trampoline(() => this.submitNext());
  private readonly submitToTarget: NodeInstance['submit'];
  private currentCall: Call | undefined = undefined;

  constructor(target: NodeInstance) {
    this.submitToTarget = target.submit.bind(target);
  }

  submit(call: Call): void {
    call.nodeState = captureAsyncContext();
    this.calls.push(call);
    this.drainQueue();
  }

  /** Call when an input has been accepted. */
  drainQueue(): void {
    this.trampoline.run();
  }

  private submitNext(): boolean {
    if (this.currentCall?.isAccepted === false) return false;
    const call = (this.currentCall = this.calls.shift());
    if (call === undefined) return false;
    const { failure, abortState } = call.environment.flow;
    if (failure === undefined && abortState === undefined)
      (call.nodeState as AsyncContext).run(this.submitToTarget, call);
    else call.end(createDroppedOutcome(failure?.error ?? abortState?.reason));
    return true;
  }
}
