import { Queue, QueueEvents, type ConnectionOptions, type Job } from 'bullmq';
import { noop } from '../util/noop.ts';
import { batchCalls, batchCallsByPage } from './batch-calls.ts';
import { CANCEL_LOG_LINE, type JobData } from './messages.ts';
import { removeTimeouts } from './timeouts.ts';

export interface QueueSettings {
  readonly queue: string;
  readonly connection: ConnectionOptions;
  readonly prefix: string | undefined;
  readonly priority: number | undefined;
  readonly onConnectionError: (error: Error) => void;
}

export interface JobSpec {
  readonly id: string;
  readonly data: JobData;
}

/** `value` is the return value, if the job has completed. */
export type JobEventListener = (id: string, value?: string) => void;

export type JobState = 'missing' | 'unfinished' | 'completed' | 'failed';

const STATES: Record<number, JobState> = { [-1]: 'missing', 0: 'unfinished', 1: 'completed', 2: 'failed' };

// BullMQ's removal costs a command and an event per job: a quarter of the total cost of a small job.
const DISCARD = 'rxActivityDiscard';
const DISCARD_SCRIPT = `
  for index = 2, #ARGV do
    local key = ARGV[1] .. ARGV[index]
    if redis.call('ZREM', KEYS[1], ARGV[index]) == 1 then redis.call('DEL', key, key .. ':logs') end
  end`;

/** The two connections to one queue: commands, and events. */
export class QueueConnection {
  /** If the id exists, only emits a `duplicated` event. */
  readonly addJob = batchCallsByPage((specs: JobSpec[]) =>
    this.queue.addBulk(
      specs.map(({ id, data }) => ({ name: data.provenance.node, data, opts: { jobId: id } })),
    ),
  );
  /** Removes a job if it has completed. */
  readonly discardJob = batchCallsByPage(async (ids: string[]) => {
    const client = await this.queue.getBackend().client;
    await client.runCommand(DISCARD, [this.queue.toKey('completed'), this.queue.toKey(''), ...ids]);
  });
  /** Resolves with false if a worker has locked the job. */
  readonly removeJob = batchCalls((ids: string[]) => {
    const removeJob = async (id: string): Promise<boolean> =>
      (await this.queue.getBackend().remove(id, false)) === 1;
    // Redis scans the wait list from the newest job, so any other order takes quadratic time.
    return ids.toReversed().map(removeJob).reverse();
  });

  private constructor(
    private readonly queue: Queue<JobData, string>,
    private readonly events: QueueEvents<string>,
  ) {}

  /** Rejects if Redis is unreachable. After the first connection, reconnection is automatic. */
  static async open(settings: QueueSettings, listener: JobEventListener): Promise<QueueConnection> {
    const { queue: name, connection, prefix, priority, onConnectionError } = settings;
    const queue = new Queue<JobData, string>(name, {
      connection,
      prefix,
      defaultJobOptions: { priority },
      // Otherwise the constructor resets the queue's `maxLenEvents` to 10,000.
      skipMetasUpdate: true,
    });
    // With a timeout, BullMQ reopens a connection that was closed while Redis was down, and the process never exits.
    const events = new QueueEvents<string>(name, {
      connection: removeTimeouts(connection),
      prefix,
      blockingTimeout: 0,
    });
    const instance = new QueueConnection(queue, events);
    events.on('completed', ({ jobId, returnvalue }) => listener(jobId, returnvalue));
    for (const event of ['failed', 'duplicated'] as const)
      events.on(event, ({ jobId }: { jobId: string }) => listener(jobId));
    try {
      await new Promise((resolve, reject) => {
        instance.setErrorListener(reject);
        Promise.all([queue.waitUntilReady(), events.waitUntilReady()]).then(resolve, reject);
      });
    } catch (cause) {
      await instance.close();
      const { message, code } = cause as NodeJS.ErrnoException;
      const problem = `cannot connect to Redis: ${message || code}`;
      throw new Error(`bullmq ${JSON.stringify(name)}: ${problem}`, { cause });
    }
    (await queue.getBackend().client).defineCommand(DISCARD, { numberOfKeys: 1, lua: DISCARD_SCRIPT });
    instance.setErrorListener(onConnectionError);
    return instance;
  }

  async getState(id: string): Promise<JobState> {
    return STATES[(await this.queue.getBackend().isFinished(id)) as number]!;
  }

  getJob(id: string): Promise<Job<JobData, string> | undefined> {
    return this.queue.getJob(id);
  }

  async markCancelled(id: string): Promise<void> {
    try {
      await this.queue.addJobLog(id, CANCEL_LOG_LINE);
    } catch (error) {
      if ((await this.getState(id)) !== 'missing') throw error;
    }
  }

  /** Disconnects immediately. A graceful close would block while Redis is down. */
  async close(): Promise<void> {
    this.setErrorListener(noop);
    const { queue, events } = this;
    events.closing = events.getBackend().close(true);
    queue.closing = queue.getBackend().close(true);
    await Promise.all([events.closing, queue.closing]);
  }

  private setErrorListener(listener: (error: Error) => void): void {
    for (const emitter of [this.queue, this.events])
      emitter.removeAllListeners('error').addListener('error', listener);
  }
}
