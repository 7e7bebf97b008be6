import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import type { WorkerOptions } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { printError } from '../core/errors.ts';
import type { Run } from '../core/run.ts';
import { isObject } from '../options/validators.ts';
import type { RemoteOptions } from '../remote/remote-step.ts';
import { deserializeError } from '../remote/serialize-error.ts';
import { Queue } from '../util/queue.ts';
import type { Failure, LateFailure, Request } from './messages.ts';

export interface PoolOptions
  extends RemoteOptions, Pick<WorkerOptions, 'resourceLimits' | 'execArgv' | 'env'> {
  /** The maximum number of threads, which start on demand. Default: one per core. */
  readonly maxThreads?: number | undefined;
  /** How long an idle thread is kept. Default 30,000. */
  readonly idleTimeoutMs?: number | undefined;
  /** Copied to each thread, where it is piscina's `workerData`. */
  readonly workerData?: unknown;
}

/** The threads of one step in one flow. */
export class ThreadPool {
  private readonly piscina: Piscina<Request, unknown>;
  // Piscina's queue of abortable tasks has linear-time operations, so it receives only tasks that can start.
  private readonly waiting = new Queue<() => void>();
  private readonly running = new Set<(reason: unknown) => void>();
  private readonly errorClasses: PoolOptions['errors'];

  constructor({
    maxThreads = availableParallelism(),
    idleTimeoutMs = 30_000,
    errors,
    ...worker
  }: PoolOptions) {
    this.errorClasses = errors;
    this.piscina = new Piscina({
      ...worker,
      filename: createRequire(import.meta.url).resolve('#threads-worker'),
      minThreads: 0,
      maxThreads,
      idleTimeout: idleTimeoutMs,
      recordTiming: false,
      // Otherwise an idle thread blocks, and its timers and I/O callbacks fire during a later run.
      atomics: 'disabled',
    });
    this.piscina.on('error', (error) => this.onThreadError(this.deserializeError(error)));
    // The module may post messages of its own to `parentPort`.
    this.piscina.on('message', (message) => isFailure(message) && this.printFailure(message as LateFailure));
  }

  runTask(request: Request, transferList: object[], run: Run): Promise<unknown> {
    return new Promise((resolve, reject) => {
      // Piscina accepts an EventEmitter as a signal, which is much cheaper than an AbortSignal.
      const signal = new EventEmitter();
      const abort = (reason: unknown): void => {
        queueNode.remove();
        // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- reasons pass as they are
        reject(reason);
        signal.emit('abort');
      };
      const releaseSlot = (): void => {
        abortListener?.remove();
        this.running.delete(abort);
        this.startNext();
      };
      const queueNode = this.waiting.push(() => {
        this.running.add(abort);
        // Piscina throws synchronously if it cannot create a thread, as with uncloneable `workerData`.
        const result = Promise.try(() => this.piscina.run(request, { signal, transferList } as object));
        result.then(releaseSlot, releaseSlot);
        result.then(resolve, (error) => reject(this.deserializeError(error)));
      });
      const abortListener = run.addAbortListener(abort);
      this.startNext();
    });
  }

  close(): Promise<void> {
    return this.piscina.destroy();
  }

  private deserializeError(error: unknown): Error {
    return (isFailure(error) ? deserializeError(error.serializedError, this.errorClasses) : error) as Error;
  }

  private printFailure(failure: LateFailure): void {
    const { id, node } = failure.provenance;
    const message = `threads: uncaught error after run ${JSON.stringify(id)} of node ${JSON.stringify(node)} ended`;
    printError(new Error(message, { cause: this.deserializeError(failure) }));
  }

  private startNext(): void {
    if (this.running.size < this.piscina.maxThreads) this.waiting.shift()?.();
  }

  /** An idle thread has failed. If it was the last one, piscina would never settle the submitted tasks. */
  private onThreadError(error: unknown): void {
    if (this.running.size === 0 || this.piscina.threads.length > 0) printError(error);
    else for (const abort of this.running) abort(error);
  }
}

function isFailure(error: unknown): error is Failure {
  return isObject(error) && 'serializedError' in error;
}
