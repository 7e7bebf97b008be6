import type { OrphanCounter } from '../../core/orphans.ts';
import { RetainedSlots } from '../../policies/retained-slots.ts';
import { Queue, type QueueNode } from '../../util/queue.ts';
import type { Vertex } from '../graph-index.ts';
import type { TaskDetails, TaskFields } from './checkpoint/records.ts';
import type { RecordHandle } from './checkpoint/scope-checkpoint.ts';
import { ValuesTransaction } from './checkpoint/values-transaction.ts';
import type { Execution } from './execution.ts';
import type { InputFailure } from './input-failure.ts';
import type { Input } from './input.ts';
import type { Lineage } from './lineage.ts';
import type { NodeState } from './node-state.ts';
import type { ScopeFrame } from './scope-frame.ts';
import type { QueuedStep, StepQueue } from './step-queue.ts';
import type { Tokens } from './token-list.ts';
import type { OwnedWork } from './token-owner.ts';

export const enum TaskState {
  Pending,
  Started,
  Routed,
  Cancelled,
}

/** What a task keeps open: its whole lineage, only the owner of its tokens, or after `finish` nothing. */
const enum Retention {
  Lineage,
  Owner,
  None,
}

/**
 * A unit of work in a scope. It keeps the scope open until `finish`, and is cancelled with it.
 *
 * - `Pending` to `Started`: `step`.
 * - `Started` to `Routed`: its output has been passed on. A failure then suspends that output instead of the task.
 * - Any state to `Cancelled`: `cancel`, `suspend` or `finish`.
 */
export abstract class Task implements QueuedStep, OwnedWork {
  readonly frame: ScopeFrame;
  queue: FiringQueue | undefined = undefined;
  /** Present while it waits in `queue`. */
  queueNode: QueueNode<Task> | undefined = undefined;
  record: RecordHandle | undefined = undefined;
  /** The failure that keeps its records stored, if it has been suspended. */
  protected failure: InputFailure | undefined = undefined;
  protected ownTransaction: ValuesTransaction | undefined = undefined;
  private partitionValues: Map<string, unknown> | undefined = undefined;
  protected state = TaskState.Pending;
  private retention = Retention.Lineage;
  private readonly frameNode: QueueNode<Task>;
  private readonly cancellableWork: Set<OwnedWork> | undefined;

  constructor(
    readonly nodeState: NodeState,
    public lineage: Lineage,
    protected tokens: Tokens,
    /** Its number among the tasks of `nodeState`. Restored work keeps its number, and so its ids. */
    protected readonly sequence = nodeState.allocateSequence(),
  ) {
    this.frame = nodeState.frame;
    this.frameNode = this.frame.tasks.push(this);
    this.cancellableWork = lineage.input.cancellableWork?.add(this);
    if (this.frame.checkpoint !== undefined) lineage.owner.addStoredWork(this);
    lineage.retain();
  }

  get node(): Vertex {
    return this.nodeState.node;
  }

  get execution(): Execution {
    return this.frame.execution;
  }

  get isCancelled(): boolean {
    return this.state === TaskState.Cancelled;
  }

  get values(): Map<string, unknown> {
    const { transaction } = this.frame;
    if (transaction !== undefined)
      return (this.partitionValues ??= transaction.createView(this.transactionId));
    return (this.getTransaction() ?? this.execution).values;
  }

  /** Crossed tokens have priority, so that they can still join their source container before it continues. */
  schedule(): void {
    this.execution.stepQueue.enqueue(this, this.lineage.crossedBoundaries.length > 0);
  }

  step(): void {
    if (this.isCancelled) return;
    this.state = TaskState.Started;
    this.start();
  }

  cancel(reason: unknown): void {
    const { state } = this;
    if (state === TaskState.Cancelled) return;
    this.state = TaskState.Cancelled;
    this.deleteRecord();
    if (state === TaskState.Pending) this.drop(reason);
    else this.abort(reason);
    this.ownTransaction?.cancelDeferral();
  }

  cancelForInput(input: Input, reason: unknown): void {
    if (this.lineage.belongsTo(input)) this.cancel(reason);
  }

  suspend(failure: InputFailure): void {
    if (this.state >= TaskState.Routed) return;
    this.frame.checkpoint?.deleteRecord(this.record, failure);
    this.record = undefined;
    this.failure = failure;
    this.cancel(failure.reason);
  }

  finish(): void {
    const { lineage, retention } = this;
    this.state = TaskState.Cancelled;
    this.retention = Retention.None;
    if (this.record !== undefined) {
      this.deleteRecord();
      this.execution.checkpoint!.writer.recordProgress();
    }
    this.cancellableWork?.delete(this);
    lineage.owner.storedWork?.delete(this);
    this.ownTransaction?.end(this.failure);
    this.queue?.remove(this);
    this.frameNode.remove();
    this.frame.endIfDrained(lineage);
    releaseRetained(lineage, retention);
  }

  /** In a stored scope, creates or replaces its record. */
  saveRecord(details: TaskDetails & Partial<TaskFields>, lineage = this.lineage): void {
    const { checkpoint } = this.frame;
    if (checkpoint === undefined) return;
    const { node, sequence, tokens } = this;
    const { meta, position, call, owner } = lineage;
    const place = [position.invocation, call.arrivalIndex, position.partition, position.offset] as const;
    const cause = { meta, place, owner: checkpoint.graph.getOwnerId(owner) };
    const record = { node: node.id, number: sequence, tokens, ...details, cause };
    this.record = checkpoint.saveWork(node, this.record?.name ?? checkpoint.graph.allocateName(), record);
  }

  deleteRecord(): void {
    this.frame.checkpoint?.deleteRecord(this.record);
  }

  /** The transaction of a task in a stored scope, created on first use. */
  getTransaction(): ValuesTransaction | undefined {
    if (this.ownTransaction !== undefined || this.frame.checkpoint === undefined) return this.ownTransaction;
    this.ownTransaction = new ValuesTransaction(this.execution, this.transactionId);
    if (this.retention === Retention.None) this.ownTransaction.end();
    return this.ownTransaction;
  }

  /** The same when the task runs again after a restart. Only a task that runs user code has one. */
  protected get transactionId(): string {
    return '';
  }

  protected abstract start(): void;

  /** Cancels it after `start`. It must call `finish` once its work has ended. */
  protected abstract abort(reason: unknown): void;

  /** Cancels it before `start`. */
  protected drop(_reason: unknown): void {
    this.finish();
  }

  protected markRouted(): void {
    if (!this.isCancelled) this.state = TaskState.Routed;
  }

  /** Lets its input settle while the task waits for something external. */
  protected releaseLineage(): void {
    if (this.retention !== Retention.Lineage) return;
    this.retention = Retention.Owner;
    this.lineage.owner.addHold();
    this.lineage.release();
  }

  /** Continues with `lineage` instead of its current one. */
  protected retainLineage(lineage: Lineage): void {
    const { lineage: previous, retention } = this;
    if (retention === Retention.None) return;
    lineage.retain();
    this.lineage = lineage;
    this.retention = Retention.Lineage;
    if (previous.owner !== lineage.owner && previous.owner.storedWork?.delete(this))
      lineage.owner.addStoredWork(this);
    releaseRetained(previous, retention);
  }
}

function releaseRetained(lineage: Lineage, retention: Retention): void {
  if (retention === Retention.Lineage) lineage.release();
  else if (retention === Retention.Owner) lineage.owner.removeHold();
}

/** Schedules the tasks of one node in one scope in FIFO order, at most `concurrency` at a time. */
export class FiringQueue {
  private runningCount = 0;
  private waitingTasks: Queue<Task> | undefined = undefined;
  private retainedSlots: RetainedSlots | undefined = undefined;

  constructor(private readonly concurrency: number) {}

  /** Whether abandoned orphans occupy every slot. Tasks then start one at a time, in order to fail. */
  get isExhausted(): boolean {
    return this.retainedSlots?.isExhausted(this.concurrency) === true;
  }

  /** Keeps one slot occupied until `orphans` have ended. */
  retainSlot(orphans: OrphanCounter, stepQueue: StepQueue): void {
    this.retainedSlots ??= new RetainedSlots(() => stepQueue.runToCompletion(() => this.scheduleWaiting()));
    this.retainedSlots.retain(orphans, undefined);
  }

  enqueue(task: Task): void {
    task.queue = this;
    if (this.hasFreeSlot && !this.waitingTasks?.size) {
      this.runningCount++;
      task.schedule();
    } else {
      task.queueNode = (this.waitingTasks ??= new Queue()).push(task);
      task.execution.waitingCount++;
    }
  }

  remove(task: Task): void {
    if (task.queueNode === undefined) {
      this.runningCount--;
      this.scheduleWaiting();
    } else {
      task.queueNode.remove();
      task.execution.waitingCount--;
    }
  }

  private get hasFreeSlot(): boolean {
    return this.isExhausted
      ? this.runningCount === 0
      : this.runningCount + (this.retainedSlots?.size ?? 0) < this.concurrency;
  }

  private scheduleWaiting(): void {
    for (let task; this.hasFreeSlot && (task = this.waitingTasks?.shift());) {
      this.runningCount++;
      task.queueNode = undefined;
      task.execution.waitingCount--;
      task.schedule();
    }
  }
}
