import type { CrossingKey } from '../checkpoint/records.ts';
import type { ScopeCheckpoint } from '../checkpoint/scope-checkpoint.ts';
import { ValuesTransaction } from '../checkpoint/values-transaction.ts';
import type { ErrorInfo } from '../context.ts';
import type { InputFailure } from '../input-failure.ts';
import type { NodeState } from '../node-state.ts';
import type { Tokens } from '../token-list.ts';

/** What one partition or branch keeps from one attempt to the next, and across a restart. */
export class AttemptState {
  lastErrorInfo: ErrorInfo | undefined = undefined;
  /** Present if the container is in a stored scope. */
  readonly transaction: ValuesTransaction | undefined;
  private readonly crossedCounts: Map<CrossingKey, number>;
  private readonly checkpoint: ScopeCheckpoint | undefined;

  constructor(
    { frame: { checkpoint, execution }, node }: NodeState,
    private readonly runId: string,
  ) {
    this.checkpoint = checkpoint;
    const isReplayable =
      checkpoint?.graph.head.hasLineageIds === true && !execution.plan.racyContainers.has(node);
    this.transaction = checkpoint && new ValuesTransaction(execution, runId, isReplayable);
    this.crossedCounts = new Map(
      checkpoint?.crossings.consumeRestored(runId) as [number, number][] | undefined,
    );
    if (!checkpoint?.hasRestoredCrossings) return;
    for (const [key, count] of checkpoint.crossings.getChild(runId).consumeAll<number>())
      this.crossedCounts.set(key, count);
  }

  /** Of `tokens`, which start at `offset` among those under `key`, the ones that no earlier attempt has sent. */
  filterUnsentTokens(key: CrossingKey, offset: number, tokens: Tokens): Tokens {
    const { crossedCounts, runId } = this;
    const sentCount = crossedCounts.get(key) ?? 0;
    if (offset + tokens.length > sentCount) {
      const records = this.checkpoint?.crossings;
      crossedCounts.set(key, offset + tokens.length);
      if (typeof key === 'string') records?.getChild(runId).setLazy(key, () => crossedCounts.get(key));
      else records?.setLazy(runId, () => [...crossedCounts]);
    }
    return sentCount > offset ? tokens.slice(sentCount - offset) : tokens;
  }

  /** The work will not be repeated, unless `failure` keeps it stored. */
  end(failure?: InputFailure): void {
    const { checkpoint, runId } = this;
    this.transaction?.end(failure);
    if (this.crossedCounts.size === 0) return;
    checkpoint?.addCleanup(failure, () => {
      checkpoint.crossings.delete(runId);
      checkpoint.crossings.getChild(runId).clear();
    });
  }
}
