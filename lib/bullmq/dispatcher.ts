import { getCheckpointedTask } from '../core/run-environment.ts';
import type { Run } from '../core/run.ts';
import { splitIntoPages } from './batch-calls.ts';
import { JobTracker, type JobResult } from './job-tracker.ts';
import { CANCEL_POLL_MS } from './messages.ts';
import {
  QueueConnection,
  type JobEventListener,
  type JobSpec,
  type QueueSettings,
} from './queue-connection.ts';

const POLL_INTERVAL_MS = 1000;
/** Bounds the share of time spent polling, for any number of jobs. */
const POLL_DELAY_PER_PAGE_MS = 100;
/** The longest that `close` waits without progress. Workers detect a cancellation well within it. */
const CLOSE_TIMEOUT_MS = 4 * CANCEL_POLL_MS;

/** The jobs of one step in one flow. */
export class Dispatcher {
  private readonly trackers = new Map<string, JobTracker>();
  private connection: Promise<QueueConnection> | undefined = undefined;
  private pollTimer: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;
  /** The number of jobs and removals that `close` waits for. */
  private pendingCount = 0;
  private onProgress: (() => void) | undefined = undefined;

  constructor(private readonly settings: QueueSettings) {}

  async runJob(spec: JobSpec, run: Run): Promise<JobResult> {
    const { id } = spec;
    const checkpointedTask = getCheckpointedTask(run);
    const tracker = new JobTracker(spec);
    const abortListener = run.addAbortListener(() => {
      const isStop = run.flow.abortState !== undefined;
      // A resumed flow reattaches to its jobs, so leave them in the queue.
      if (isStop && checkpointedTask !== undefined) tracker.detach();
      else tracker.cancel();
    });
    this.pendingCount++;
    try {
      // A job with this id may still be running for a failed attempt that started several jobs.
      for (let predecessor; (predecessor = this.trackers.get(id));) {
        if (!tracker.isAborted) await tracker.waitForPredecessor(predecessor);
        if (tracker.isAborted || this.isClosed) return undefined;
      }
      this.trackers.set(id, tracker);
      const connection = await (this.connection ??= this.connect());
      const result = await tracker.run(connection);
      if (result !== undefined && 'value' in result) {
        // The job holds the only copy of the result until the checkpoint persists it.
        if (checkpointedTask === undefined) this.discardJob(connection, id);
        else checkpointedTask.onPersisted(() => this.discardJob(connection, id));
      }
      return result;
    } finally {
      abortListener?.remove();
      if (this.trackers.get(id) === tracker) this.trackers.delete(id);
      tracker.released.resolve();
      this.decrementPending();
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.pollTimer);
    const connection = await this.connection?.catch(() => undefined);
    await new Promise<void>((resolve) => {
      const timeout = setTimeout(resolve, CLOSE_TIMEOUT_MS);
      this.onProgress = () => {
        if (this.pendingCount > 0) return void timeout.refresh();
        clearTimeout(timeout);
        resolve();
      };
      this.onProgress();
    });
    this.onProgress = undefined;
    for (const tracker of this.trackers.values()) tracker.detach();
    await connection?.close();
  }

  private async connect(): Promise<QueueConnection> {
    const notify: JobEventListener = (id, value) => this.trackers.get(id)?.notify(value);
    const connection = await QueueConnection.open(this.settings, notify).catch((error: unknown) => {
      this.connection = undefined;
      throw error;
    });
    this.schedulePoll(connection, POLL_INTERVAL_MS);
    return connection;
  }

  private discardJob(connection: QueueConnection, id: string): void {
    this.pendingCount++;
    void connection
      .discardJob(id)
      .catch((error: Error) => this.isClosed || this.settings.onConnectionError(error))
      .finally(() => this.decrementPending());
  }

  private decrementPending(): void {
    this.pendingCount--;
    this.onProgress?.();
  }

  private schedulePoll(connection: QueueConnection, delayMs: number): void {
    if (!this.isClosed) this.pollTimer = setTimeout(() => void this.pollJobs(connection), delayMs);
  }

  /** Detects jobs whose events were lost in a Redis restart or trimmed from the stream. */
  private async pollJobs(connection: QueueConnection): Promise<void> {
    const pollJob = async ([id, tracker]: [string, JobTracker]): Promise<void> => {
      if (!this.trackers.has(id)) return;
      // If the query fails, the tracker repeats it and fails its run.
      const state = await connection.getState(id).catch(() => undefined);
      if (state !== 'unfinished' || tracker.isCancelled) tracker.notify();
    };
    const pages = splitIntoPages([...this.trackers]);
    for (const page of pages) await Promise.all(page.map(pollJob));
    this.schedulePoll(connection, POLL_INTERVAL_MS + pages.length * POLL_DELAY_PER_PAGE_MS);
  }
}
