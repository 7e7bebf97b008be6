import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { SHARE_ENV, type Transferable } from 'node:worker_threads';
import { createFlowResource } from '../core/flow-resource.ts';
import { getRun } from '../core/run-context.ts';
import { validateOptions, validateValue } from '../options/validate-options.ts';
import {
  allowInfinity,
  objectValidator,
  anyValidator,
  createArrayValidator,
  createDurationValidator,
  createIntegerValidator,
  createValidator,
  functionValidator,
  isObject,
  type Validators,
} from '../options/validators.ts';
import {
  errorClassesValidator,
  type AnyTask,
  type InputOf,
  type RemoteStep,
  type StepOf,
} from '../remote/remote-step.ts';
import { MAX_DELAY_MS } from '../util/timer.ts';
import { ThreadPool, type PoolOptions } from './thread-pool.ts';
import { reserveBuffers, extractTransfers } from './transfers.ts';

export interface ThreadsOptions<In = unknown> extends PoolOptions {
  /** The parts of an input to transfer instead of copying. They are detached in the calling thread. */
  readonly transfer?: ((input: In) => readonly (Transferable | ArrayBufferLike)[]) | undefined;
}

const VALIDATORS: Validators = {
  maxThreads: createIntegerValidator(1),
  // The pool passes it to `setTimeout`.
  idleTimeoutMs: allowInfinity(createDurationValidator(0, MAX_DELAY_MS)),
  transfer: functionValidator,
  errors: errorClassesValidator,
  workerData: anyValidator,
  resourceLimits: objectValidator,
  execArgv: createArrayValidator('an array of strings', (item) => typeof item === 'string'),
  env: createValidator('an object or SHARE_ENV', (value) => value === SHARE_ENV || isObject(value)),
};

const moduleValidator = createValidator(
  "a URL or an absolute path, such as new URL('./task.js', import.meta.url)",
  (value) =>
    value instanceof URL || (typeof value === 'string' && (isAbsolute(value) || URL.canParse(value))),
);

/**
 * A step that runs the default export of a module in a worker thread. Each flow has its own pool, which closes when the
 * flow ends. Cancelling a run terminates its thread.
 *
 * @example
 * const resize = threads<typeof task>(new URL('./resize.js', import.meta.url));
 * images$.pipe(parallel(resize, { chunkSize: 10 }));
 */
export function threads<In, Out>(moduleUrl: URL | string, options?: ThreadsOptions<In>): RemoteStep<In, Out>;
export function threads<Task extends AnyTask>(
  moduleUrl: URL | string,
  options?: ThreadsOptions<InputOf<Task>>,
): StepOf<Task>;
export function threads(module: URL | string, options: ThreadsOptions = {}): RemoteStep<unknown, unknown> {
  validateValue('threads', 'the module', module, moduleValidator);
  options = validateOptions('threads', options, VALIDATORS);
  const moduleUrl = String(typeof module === 'string' && isAbsolute(module) ? pathToFileURL(module) : module);
  const { transfer, ...poolOptions } = options;
  const getPool = createFlowResource(
    () => new ThreadPool(poolOptions),
    (pool) => pool.close(),
  );
  return async (rawInput, ctx) => {
    const { input, transfers } = extractTransfers(rawInput, transfer?.(rawInput) ?? []);
    const releaseBuffers = reserveBuffers(transfers);
    try {
      const request = { moduleUrl, input, provenance: ctx.provenance };
      return await getPool(ctx).runTask(request, transfers, getRun(ctx));
    } finally {
      releaseBuffers();
    }
  };
}
