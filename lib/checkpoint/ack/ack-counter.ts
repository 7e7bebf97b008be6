import { TaskGroup } from '../../core/task-group.ts';

/** The task group of one unit of stored work. It starts with one reference, and settles once unless it is reopened. */
export abstract class AckCounter extends TaskGroup {
  private status: 'ok' | 'unacknowledged' | 'failed' = 'ok';
  declare protected readonly parent: TaskGroup;

  constructor(parent: TaskGroup) {
    super(parent);
    this.reopen();
  }

  get isSettled(): boolean {
    return this.childCount === 0 && this.backgroundCount === 0;
  }

  /** Whether it stays stored only because of an unacknowledged output, which the end of the job releases. */
  get isUnacknowledged(): boolean {
    return this.status === 'unacknowledged';
  }

  override retain(): void {
    // A late output, such as that of a branch's error handler, can retain work that has already settled.
    if (!this.isSettled) super.retain();
  }

  override release(): void {
    if (this.childCount > 0) super.release();
  }

  override retainInBackground(): void {
    if (!this.isSettled) super.retainInBackground();
  }

  override releaseInBackground(): void {
    if (this.backgroundCount > 0) super.releaseInBackground();
  }

  /** Settles now, regardless of the counts. */
  settle(): void {
    this.childCount = Math.min(this.childCount, 1);
    this.backgroundCount = Math.min(this.backgroundCount, 1);
    this.releaseInBackground();
    this.release();
  }

  override markFailed(): void {
    this.status = 'failed';
  }

  /** An output of this work reached no node and has no stored copy, so a restart must repeat the work. */
  markUnacknowledged(): void {
    if (this.status === 'ok') this.status = 'unacknowledged';
  }

  propagateStatus(dependent: TaskGroup): void {
    if (this.status === 'failed') dependent.markFailed?.();
    else if (this.isUnacknowledged && dependent instanceof AckCounter) dependent.markUnacknowledged();
  }

  /** Like `retain`, but work that has settled will settle again. */
  protected reopen(): void {
    super.retain();
  }

  protected override onSettled(): void {
    this.propagateStatus(this.parent);
    this.onWorkSettled(this.status !== 'ok');
  }

  /** `isNacked`: the work failed or has an unacknowledged output, so it must stay stored. */
  protected abstract onWorkSettled(isNacked: boolean): void;
}

export class CallbackAckCounter extends AckCounter {
  constructor(
    parent: TaskGroup,
    protected readonly onWorkSettled: (isNacked: boolean) => void,
  ) {
    super(parent);
  }
}
