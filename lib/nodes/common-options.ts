import type { SchedulerLike } from 'rxjs';
import type { Call } from '../core/call.ts';
import type { Context, NotificationListener } from '../core/context.ts';
import {
  getDefinition,
  type AnyHandler,
  type Definition,
  type NodeIdentity,
  type NodeInstance,
} from '../core/definition.ts';
import { DefinitionError } from '../core/errors.ts';
import { INSTRUMENTATION, type Instrumentation, type MonitorRef } from '../core/instrumentation.ts';
import { markLimitedRun } from '../core/limited-run.ts';
import { mergeMeta, snapshotMeta, type Meta } from '../core/meta.ts';
import { createRunFunction } from '../core/node-body.ts';
import type { ErrorHandler } from '../core/node-types.ts';
import type { RunFunction } from '../core/run.ts';
import { copyOptions } from '../options/validate-options.ts';
import {
  allowInfinity,
  booleanValidator,
  createDurationValidator,
  createIntegerValidator,
  createObjectValidator,
  createRequiredValidator,
  createValidator,
  functionValidator,
  isObject,
  listenerValidator,
  nonEmptyStringValidator,
  schedulerValidator,
  type Validators,
} from '../options/validators.ts';
import { withPermit } from '../policies/limited-attempt.ts';
import { LIMITER, NodeLimiter, type LimiterRef, type LimiterState } from '../policies/node-limiter.ts';
import { withRetry, type RetryOptions } from '../policies/retry.ts';
import { withTimeout } from '../policies/timeout.ts';
import { createMonitorLimiter, type Limiter } from '../scheduling/limiter.ts';
import { RateLimiter, type RateOptions } from '../scheduling/rate-limiter.ts';
import type { PoolSettings } from '../scheduling/worker-pool.ts';
import { createRateValidator } from './limiter-options.ts';

/** Receives the errors of background branches that no handler received: a function, or an observer. */
export type ErrorLog =
  ((error: unknown, input: unknown, ctx: Context) => unknown) | { next(error: unknown): void };

/** The options that `fork`, `parallel` and `iterative` share. `In` is an input, and `Work` the input of one run. */
export interface CommonOptions<In, Work, Fallback, Ctx, Notification = unknown> {
  /** Appears in provenance, errors and events. */
  readonly name?: string | undefined;
  /** Handles a failed run. Its result replaces the run's output. */
  readonly onError?: ErrorHandler<Work, Fallback, Ctx> | undefined;
  /** Receives unhandled branch errors from this node and from the nodes inside it. */
  readonly errorLog?: ErrorLog | undefined;
  /** Receives what runs pass to `ctx.publish`: a function, or an observer. */
  readonly notify?:
    NotificationListener<Notification, unknown> | { next(value: Notification): void } | undefined;
  /** Gives an input its metadata. Keys that a sender has set win. */
  readonly meta?: ((input: In) => Meta) | undefined;
  readonly retry?: RetryOptions | undefined;
  /** Aborts an attempt that takes longer, and fails it at once with `RunTimeoutError`. */
  readonly timeoutMs?: number | undefined;
  /** How long to wait for a step that a timeout or a failed sibling has aborted. Default 10,000. */
  readonly abortTimeoutMs?: number | undefined;
  /** Limits starts, retries included, in a sliding window. Nothing is dropped. */
  readonly rate?: RateOptions | undefined;
  /** From `createLimiter()`. Every attempt needs its permit. */
  readonly limiter?: LimiterRef<NoInfer<Work>> | undefined;
  /** From `createMonitor()`. */
  readonly monitor?: MonitorRef | undefined;
  /** Runs every timer and deferred start, so that `TestScheduler` can drive them. */
  readonly scheduler?: SchedulerLike | undefined;
}

export type AnyCommonOptions = CommonOptions<unknown, unknown, unknown, Context>;

export function createCommonValidators(): Validators {
  const delay = createDurationValidator(0);
  return {
    name: nonEmptyStringValidator,
    onError: functionValidator,
    errorLog: listenerValidator,
    notify: listenerValidator,
    meta: functionValidator,
    retry: createObjectValidator('an object such as { count: 3 }', {
      count: createRequiredValidator(allowInfinity(createIntegerValidator(0))),
      delayMs: createValidator(
        `a function or ${delay.expected}`,
        (value) => functionValidator.accepts(value) || delay.accepts(value),
      ),
      when: functionValidator,
      releaseSlot: booleanValidator,
    }),
    timeoutMs: allowInfinity(createDurationValidator(1)),
    abortTimeoutMs: allowInfinity(createDurationValidator(1)),
    rate: createRateValidator(),
    limiter: createValidator('the result of createLimiter()', (value) => isObject(value) && LIMITER in value),
    monitor: createValidator(
      'the result of createMonitor()',
      (value) => isObject(value) && INSTRUMENTATION in value,
    ),
    scheduler: schedulerValidator,
  };
}

export function toErrorLog(errorLog: ErrorLog | undefined): AnyHandler | undefined {
  return typeof errorLog === 'object' ? (error): void => errorLog.next(error) : errorLog;
}

export function toNotify(notify: AnyCommonOptions['notify']): Definition['notify'] {
  return typeof notify === 'object' ? (value): void => notify.next(value) : notify;
}

type PolicyOptions = Pick<AnyCommonOptions, 'retry' | 'timeoutMs' | 'abortTimeoutMs' | 'scheduler'>;

/** Wraps `runFunction` in the timeout, the permit and the retries. The result belongs to one flow. */
export function withPolicies(
  runFunction: RunFunction,
  { retry, timeoutMs = Infinity, abortTimeoutMs, scheduler }: PolicyOptions,
  instrumentation?: Instrumentation,
  rateLimiter?: Limiter,
  bodyNode?: Definition,
): RunFunction {
  const timedAttempt =
    timeoutMs === Infinity ? runFunction : withTimeout(runFunction, { timeoutMs, abortTimeoutMs, scheduler });
  const attempt =
    rateLimiter instanceof NodeLimiter ? withPermit(timedAttempt, rateLimiter, bodyNode) : timedAttempt;
  return retry === undefined
    ? attempt
    : withRetry(attempt, { ...copyOptions(retry), rateLimiter, instrumentation, scheduler });
}

/** Defines a node whose runs execute in a worker pool. Each flow gets its own timers and limiters. */
export function definePooledNode(
  kind: 'fork' | 'parallel' | 'iterative',
  body: unknown,
  limit: number,
  options: AnyCommonOptions,
  instantiate: (identity: NodeIdentity, settings: PoolSettings) => NodeInstance,
): Definition {
  const { name = kind, rate, scheduler } = options;
  const instrumentation = options.monitor?.[INSTRUMENTATION] as Instrumentation | undefined;
  const runBody = createRunFunction(body);
  const bodyFunction: RunFunction =
    options.limiter === undefined
      ? runBody
      : (run) => {
          markLimitedRun(run);
          runBody(run);
        };
  const isBackground = kind === 'fork';
  if (options.retry?.releaseSlot && !isBackground)
    throw new DefinitionError(
      `${name}: only a fork takes retry.releaseSlot; remove it, or make the body a fork that retries`,
    );
  instrumentation?.registerLimit(limit);
  const limiter = options.limiter?.[LIMITER] as LimiterState | undefined;
  if (limiter !== undefined) limiter.queue.scheduler ??= scheduler;
  return {
    name,
    hasInputQueue: true,
    isBackground,
    scheduler,
    errorLog: toErrorLog(options.errorLog),
    notify: toNotify(options.notify),
    instantiate(identity) {
      const ownLimiter = rate && new RateLimiter(rate, scheduler);
      const nodeLimiter =
        limiter && new NodeLimiter(identity, limiter, ownLimiter, options.retry !== undefined);
      const rateLimiter = nodeLimiter ?? ownLimiter;
      const instance = instantiate(identity, {
        limit,
        isSequential: kind === 'iterative',
        isBackground,
        runFunction: withPolicies(bodyFunction, options, instrumentation, rateLimiter, getDefinition(body)),
        instrumentation,
        monitorLimiter: instrumentation && createMonitorLimiter(instrumentation, identity.flow),
        maxWorkerCount: Infinity,
        rateLimiter,
        scheduler,
      });
      nodeLimiter?.recordCallersOf(instance);
      return instance;
    },
  };
}

/** The metadata that an input's runs start from. */
export function getInputMeta(
  call: Pick<Call, 'input' | 'environment'>,
  select: AnyCommonOptions['meta'],
): Readonly<Meta> {
  const inherited = call.environment.meta;
  return select === undefined ? inherited : mergeMeta(snapshotMeta(select(call.input)), inherited);
}
