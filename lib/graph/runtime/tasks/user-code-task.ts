import type { NodeIdentity } from '../../../core/definition.ts';
import type { PartitionView, Position } from '../../../core/provenance.ts';
import { Run, type RunOwner } from '../../../core/run.ts';
import { NULL_SINK } from '../../../core/sink.ts';
import type { ErrorInfo } from '../context.ts';
import type { Lineage } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import { Task } from '../task.ts';
import { NO_TOKENS } from '../token-list.ts';

/** A task that runs user code. Its run inherits the position of the partition in its lineage. */
export abstract class UserCodeTask extends Task implements RunOwner, Position {
  protected run: Run | undefined = undefined;

  /** The whole id of the run, because the call id of a node inside a graph is empty. */
  abstract get idSuffix(): string;

  protected override get transactionId(): string {
    return this.idSuffix;
  }

  get identity(): NodeIdentity {
    return this.execution.host.getNodeIdentity(this.node);
  }

  get parentRun(): Run | undefined {
    return this.frame.partitionRun;
  }

  get position(): Position {
    return this;
  }

  get invocation(): number {
    return this.lineage.position.invocation;
  }

  get partition(): number {
    return this.lineage.position.partition;
  }

  get offset(): number {
    return this.lineage.position.offset;
  }

  get view(): PartitionView | undefined {
    return this.lineage.position.view;
  }

  onRunEnded(run: Run): void {
    const { execution } = this;
    execution.activeCount--;
    execution.stepQueue.runToCompletion(() => this.processResult(run));
  }

  protected abstract processResult(run: Run): void;

  protected abort(reason: unknown): void {
    this.run?.abort(reason);
  }

  protected createRun(input: unknown, meta = this.lineage.meta): Run {
    const { call, asyncContext, transaction } = this.lineage;
    const run = new Run(this, call, input, NULL_SINK, asyncContext, meta);
    run.transaction = transaction;
    this.execution.activeCount++;
    return (this.run = run);
  }
}

/** Runs an error handler, or a hook of the activity. It takes no slot and has no record. */
export class CallbackTask extends UserCodeTask {
  constructor(
    nodeState: NodeState,
    lineage: Lineage,
    readonly idSuffix: string,
    private readonly invoke: (run: Run) => unknown,
    /** Must call `finish`, now or later. */
    protected readonly processResult: (run: Run) => void,
    /** The error that it handles. Its run gets the tokens and the metadata of that. */
    private readonly errorInfo?: ErrorInfo,
  ) {
    super(nodeState, lineage, NO_TOKENS, 0);
  }

  protected start(): void {
    this.createRun(this.errorInfo?.tokens, this.errorInfo?.meta).start((run) =>
      run.invokeStep(() => this.invoke(run)),
    );
  }
}
