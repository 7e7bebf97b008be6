import type { Call } from '../../core/call.ts';
import type { Definition, NodeIdentity, NodeInstance } from '../../core/definition.ts';
import { ChainCall } from './chain-call.ts';
import { Stage } from './stage.ts';

/** A chain in one flow. */
export class ChainInstance implements NodeInstance {
  private readonly stages: readonly Stage[];

  constructor(
    readonly identity: NodeIdentity,
    definitions: readonly Definition[],
  ) {
    let next: Stage | undefined;
    this.stages = definitions
      .map((definition, index) => ({ definition, index }))
      .reverse()
      .map(({ definition, index }) => {
        const isRepeated = definitions.indexOf(definition) < index;
        return (next = new Stage(identity.flow, definition, next, { isFirst: index === 0, isRepeated }));
      })
      .reverse();
  }

  submit(call: Call): void {
    this.identity.assignArrivalIndex(call);
    new ChainCall(this, call).start(this.stages[0]!);
  }

  onResultAwaited(call: Call): void {
    if (call.cancellable instanceof ChainCall) call.cancellable.onResultAwaited();
  }

  setPriority(call: Call, priority: number): void {
    if (call.cancellable instanceof ChainCall) call.cancellable.setPriority(priority);
  }
}
