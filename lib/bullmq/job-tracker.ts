import type { Job } from 'bullmq';
import type { JobSpec, QueueConnection } from './queue-connection.ts';

/** The return value or the failed job. Undefined if the tracker was cancelled or detached. */
export type JobResult = { readonly value: string } | { readonly failed: Job } | undefined;

/** Tracks one job until it ends. An event only triggers a state check: it can be lost, or refer to an earlier job. */
export class JobTracker {
  /** Resolved by the dispatcher once another tracker may use the job id. */
  readonly released = Promise.withResolvers<void>();
  isCancelled = false;
  private isDetached = false;
  private value: string | undefined = undefined;
  private hasEvent = false;
  private onDetach: (() => void) | undefined = undefined;
  private onEvent: (() => void) | undefined = undefined;

  constructor(private readonly spec: JobSpec) {}

  get isAborted(): boolean {
    return this.isCancelled || this.isDetached;
  }

  /** Resolves when `predecessor` has ended, or this tracker is aborted. */
  waitForPredecessor(predecessor: JobTracker): Promise<void> {
    return new Promise((resolve) => {
      this.onEvent = this.onDetach = resolve;
      void predecessor.released.promise.then(resolve);
    });
  }

  notify(value?: string): void {
    // On a retry, `value` may belong to the previous attempt.
    if (!this.isRetry) this.value ??= value;
    this.hasEvent = true;
    this.onEvent?.();
  }

  /** Removes the job from the queue. */
  cancel(): void {
    this.isCancelled = true;
    this.notify();
  }

  /** Stops tracking immediately, and leaves the job in the queue. */
  detach(): void {
    this.isDetached = true;
    this.onDetach?.();
  }

  run(connection: QueueConnection): Promise<JobResult> {
    return new Promise((resolve, reject) => {
      this.onDetach = () => resolve(undefined);
      if (this.isAborted) this.onDetach();
      else this.addAndAwaitJob(connection).then(resolve, reject);
    });
  }

  private async addAndAwaitJob(connection: QueueConnection): Promise<JobResult> {
    if (this.isRetry) await connection.removeJob(this.spec.id);
    await connection.addJob(this.spec);
    for (;;) {
      await this.waitForEvent();
      if (this.isCancelled) return this.removeJob(connection);
      const result = this.value === undefined ? await this.fetchResult(connection) : { value: this.value };
      if (result !== undefined) return result;
    }
  }

  private get isRetry(): boolean {
    return this.spec.data.provenance.attempt > 1;
  }

  private async fetchResult(connection: QueueConnection): Promise<JobResult> {
    const { id } = this.spec;
    const state = await connection.getState(id);
    if (state === 'unfinished') return undefined;
    const job = await connection.getJob(id);
    // A missing job was lost by Redis or removed externally.
    if (job === undefined) await connection.addJob(this.spec);
    else if (state === 'completed') return { value: job.returnvalue };
    else if (state === 'failed') {
      // Remove it before reporting the failure, or a resumed flow would find it and fail again.
      await connection.removeJob(id);
      return { failed: job };
    }
    return undefined;
  }

  /** Resolves only after the job has ended, so that the node's limit holds and attempts never overlap. */
  private async removeJob(connection: QueueConnection): Promise<undefined> {
    const { id } = this.spec;
    if (await connection.removeJob(id)) return;
    await connection.markCancelled(id);
    do await this.waitForEvent();
    while (!(await connection.removeJob(id)));
  }

  private async waitForEvent(): Promise<void> {
    if (!this.hasEvent) await new Promise<void>((resolve) => (this.onEvent = resolve));
    this.hasEvent = false;
  }
}
