import { AckCounter } from '../../../checkpoint/ack/ack-counter.ts';
import type { CheckpointSession } from '../../../checkpoint/session.ts';
import type { CheckpointedTask } from '../../../core/task-group.ts';

/**
 * The inputs that an action has sent to other nodes. A checkpoint cannot store them, so the firing stays unfinished
 * until all have settled, forked branches included, and sends them again after a restart.
 */
export class PendingSends extends AckCounter implements CheckpointedTask {
  private onComplete: (() => void) | undefined = undefined;
  private readonly persistCallbacks: (() => void)[] = [];

  constructor(
    private readonly session: CheckpointSession,
    /** The enclosing partition, which would run the action again. */
    private readonly partition: CheckpointedTask | undefined,
  ) {
    super(session.flow);
  }

  onPersisted(callback: () => void): void {
    if (this.partition === undefined) this.persistCallbacks.push(callback);
    else this.partition.onPersisted(callback);
  }

  /** Call it when the action has returned. */
  close(onComplete: () => void): void {
    this.onComplete = onComplete;
    this.release();
  }

  onFiringDeleted(): void {
    for (const callback of this.persistCallbacks) this.session.writer.onPersisted(callback);
  }

  protected onWorkSettled(): void {
    this.onComplete?.();
  }
}
