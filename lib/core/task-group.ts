import { Queue, type QueueNode } from '../util/queue.ts';
import type { Sink } from './sink.ts';

export interface Stoppable {
  /** May be called again, when a stop follows a failure. */
  stop(reason: unknown): void;
}

/**
 * One node of a flow's lifetime tree: the flow itself, a send, a batch, a transaction or an acknowledgement. It is
 * open while it has children, and an open group is a child of its parent.
 */
export abstract class TaskGroup {
  protected childCount = 0;
  protected backgroundCount = 0;
  private tasks: Queue<Stoppable> | undefined = undefined;

  constructor(protected readonly parent?: TaskGroup) {}

  retain(): void {
    if (this.childCount++ === 0) this.parent?.retain();
  }

  release(): void {
    if (--this.childCount > 0) return;
    if (this.backgroundCount === 0) this.onSettled?.();
    this.parent?.release();
  }

  /** Like `retain`, but the flow's stream may end meanwhile. For an output that can settle only after that end. */
  retainInBackground(): void {
    if (this.backgroundCount++ === 0) this.parent?.retainInBackground();
  }

  releaseInBackground(): void {
    if (--this.backgroundCount > 0) return;
    if (this.childCount === 0) this.onSettled?.();
    this.parent?.releaseInBackground();
  }

  /** Registers `task` for {@link cancel}, until the returned node is removed. */
  track(task: Stoppable): QueueNode<Stoppable> {
    return (this.tasks ??= new Queue()).push(task);
  }

  /** An error of a child has reached no handler and no `errorLog`. */
  markFailed?(): void;
  /** For an input that a checkpoint upstream waits for: its outputs now also cover the input of `other`. */
  merge?(other: TaskGroup): void;
  /** Acknowledges the input to the upstream checkpoint after a downstream checkpoint has persisted it. */
  acknowledgeEarly?(): void;

  /** Stops the tracked tasks, oldest first. */
  protected cancel(reason: unknown): void {
    this.tasks?.toArray().forEach((task) => task.stop(reason));
  }

  /** The last child has ended. */
  protected onSettled?(): void;
}

/** Work that a checkpoint would repeat after a restart. It stays stored until everything that it started has ended. */
export interface CheckpointedTask extends TaskGroup {
  /** Calls `callback` before the flow ends, once the store has recorded the work as finished. That may never happen. */
  onPersisted(callback: () => void): void;
  /** Wraps `sink`, so that the work also waits for the acknowledgement of what a branch's error handler emits. */
  trackOutputs?(sink: Sink): Sink;
}
