import { Call } from '../../../core/call.ts';
import { snapshotMeta } from '../../../core/meta.ts';
import { COMPLETED } from '../../../core/outcome.ts';
import { ExpansionCall } from '../containers/expansion-call.ts';
import { ForkBranchCall, ForkFiring } from '../containers/fork-firing.ts';
import { StructuredCall } from '../containers/structured-call.ts';
import type { Execution } from '../execution.ts';
import { Lineage, LineageFlag } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import type { ScopeFrame } from '../scope-frame.ts';
import { EventSubscription } from '../tasks/event-subscription.ts';
import { FiringTask } from '../tasks/firing-task.ts';
import { RoutingTask } from '../tasks/routing-task.ts';
import { NO_TOKENS } from '../token-list.ts';
import type { LineageRecord, OwnerId, StoredDeposit, StoredTask } from './records.ts';

export function restoreScope(frame: ScopeFrame): void {
  const { plan, rootInput } = frame.execution;
  const { records, counts } = frame.checkpoint!;
  const getNodeState = (id: number | string): NodeState => frame.getNodeState(plan.nodes[Number(id)]!);
  const work = frame.checkpoint!.takeRestoredWork();
  if (records.consumeRestored('ended') === true) {
    records.clear();
    for (const record of work) if (record.kind === 'gathered') restoreDeposit(frame, record);
    return frame.stopAtFinal(rootInput.lineage);
  }
  for (const [id, count] of counts.consumeAll<number>()) getNodeState(id).nextSequence = count;
  const tasks: StoredTask[] = [];
  for (const record of work) {
    if ('cause' in record) tasks.push(record);
    else restoreDeposit(frame, record);
  }
  // Open scopes come first, so that a crossing finds its destination open.
  const getPriority = (record: StoredTask): number =>
    Number(record.kind === 'structured' && record.scope !== undefined);
  const forkFirings = new Map<string, ForkFiring>();
  const arrivals = new Map<string, StoredTask>();
  for (const record of tasks.sort((a, b) => getPriority(b) - getPriority(a))) {
    if (record.kind === 'expansion' && record.arrival !== undefined)
      arrivals.set(`${record.node} ${record.arrival}`, record);
    else restoreTask(getNodeState(record.node), record, forkFirings);
  }
  for (const id of records.getChild('containers').listChildren()) restoreArrivals(getNodeState(id), arrivals);
}

function restoreDeposit(frame: ScopeFrame, record: StoredDeposit): void {
  const lineage = restoreOwner(frame.execution, record.owner);
  if (record.kind === 'gathered') return frame.addOutput(record.tokens, lineage);
  const edge = frame.execution.plan.edges[record.route]!;
  if (record.kind === 'offered')
    return frame.getNodeState(edge.target).addTokens(edge, record.tokens, lineage);
  const container = edge.enteredContainers.find(({ parent }) => parent === frame.node)!;
  frame.getNodeState(container).boundary.bufferCrossing(edge, record.tokens, lineage);
}

function restoreTask(nodeState: NodeState, record: StoredTask, forkFirings: Map<string, ForkFiring>): void {
  const { execution } = nodeState.frame;
  const { number: sequence, tokens } = record;
  const lineage = restoreLineage(execution, record.cause);
  switch (record.kind) {
    case 'firing':
      return new FiringTask(nodeState, lineage, tokens, sequence).enqueue(record.event);
    case 'routing': {
      const edges = record.routes.map((id) => execution.plan.edges[id]!);
      const task = new RoutingTask(nodeState, lineage, tokens, edges, record.isFromHandler, sequence);
      return void task.enqueue();
    }
    case 'wait':
      return new EventSubscription(nodeState, lineage, tokens, record.dueAt).step();
    case 'structured':
      return new StructuredCall(nodeState, lineage, tokens, sequence).enqueue(record.scope);
    case 'expansion':
      return new ExpansionCall(nodeState, lineage, tokens, sequence).schedule();
    case 'fork': {
      const firing = new ForkFiring(nodeState, lineage, tokens, sequence);
      forkFirings.set(nodeState.createRunId(sequence), firing);
      return firing.enqueue();
    }
    case 'branch': {
      const firing = forkFirings.get(nodeState.createRunId(sequence));
      return new ForkBranchCall(nodeState, lineage, tokens, sequence, record.index, firing).step();
    }
  }
}

function restoreArrivals(nodeState: NodeState, records: ReadonlyMap<string, StoredTask>): void {
  const { checkpoint, execution } = nodeState.frame;
  const createObserver = (_input: unknown, arrivalIndex: number): ExpansionCall => {
    const record = records.get(`${nodeState.node.id} ${arrivalIndex}`);
    const lineage = record ? restoreLineage(execution, record.cause) : restoreOwner(execution, undefined);
    return new ExpansionCall(nodeState, lineage, NO_TOKENS, record?.number ?? -1 - arrivalIndex);
  };
  for (const call of checkpoint!.resumeContainer(nodeState.node, createObserver))
    (call.observer as ExpansionCall).restoreCall(call);
}

function restoreOwner({ rootInput, checkpoint }: Execution, id: OwnerId, base = rootInput.lineage): Lineage {
  return base.withOwner(checkpoint!.restoreOwner(id, rootInput), undefined).withFlag(LineageFlag.Resumed);
}

/** The call of the original input no longer exists, so `rootInput` replaces it. */
function restoreLineage(execution: Execution, { meta, place, owner }: LineageRecord): Lineage {
  const { rootInput } = execution;
  const [invocation, arrivalIndex, partition, offset] = place;
  const { call: rootCall, asyncContext } = rootInput.lineage;
  const call = new Call(undefined, rootCall.observer);
  call.arrivalIndex = arrivalIndex;
  call.end(COMPLETED);
  const position = { invocation, partition, offset, idSuffix: '' };
  const lineage = new Lineage(rootInput, call, snapshotMeta(meta), asyncContext, undefined, position);
  return restoreOwner(execution, owner, lineage);
}
