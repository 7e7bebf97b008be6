import { ExpansionCall } from './containers/expansion-call.ts';
import { ForkFiring } from './containers/fork-firing.ts';
import { StructuredCall } from './containers/structured-call.ts';
import type { Execution } from './execution.ts';
import type { Lineage } from './lineage.ts';
import type { NodeState } from './node-state.ts';
import { EventSubscription } from './tasks/event-subscription.ts';
import { FiringTask } from './tasks/firing-task.ts';
import { RoutingTask } from './tasks/routing-task.ts';
import type { Tokens } from './token-list.ts';

export function fireNode(nodeState: NodeState, tokens: Tokens, lineage: Lineage): void {
  const { frame, node } = nodeState;
  switch (node.kind) {
    case 'action':
      return new FiringTask(nodeState, lineage, tokens).enqueue();
    case 'acceptEvent':
    case 'timeEvent':
      return new EventSubscription(nodeState, lineage, tokens).step();
    case 'outputPin':
      return frame.addOutput(tokens, lineage);
    case 'final':
      return frame.scheduleFinal(lineage);
    case 'activityFinal':
      return frame.execution.rootFrame.scheduleFinal(lineage);
    case 'structured':
      return new StructuredCall(nodeState, lineage, tokens).enqueue();
    case 'parallel':
    case 'iterative':
      return new ExpansionCall(nodeState, lineage, tokens).schedule();
    case 'fork':
      return new ForkFiring(nodeState, lineage, tokens).enqueue();
    default:
      // A task even without guards, because control nodes can form a cycle.
      startRouting(nodeState, tokens, lineage, node.outgoing);
  }
}

export const startRouting: Execution['startRouting'] = (nodeState, tokens, lineage, edges) =>
  new RoutingTask(nodeState, lineage, tokens, edges).enqueue();
