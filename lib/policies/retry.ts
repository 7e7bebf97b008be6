import type { SchedulerLike } from 'rxjs';
import { assertSynchronousResult } from '../core/assert-synchronous-result.ts';
import { DefinitionError, formatValue } from '../core/errors.ts';
import type { Instrumentation } from '../core/instrumentation.ts';
import type { Closable } from '../core/observe-result.ts';
import { findOrphans, waitForOrphans } from '../core/orphans.ts';
import { createFailedOutcome } from '../core/outcome.ts';
import type { Run, RunFunction } from '../core/run.ts';
import { createMonitorLimiter, type Limiter } from '../scheduling/limiter.ts';
import { Timer } from '../util/timer.ts';
import { Trampoline } from '../util/trampoline.ts';
import { Attempt } from './attempt.ts';

export interface RetryOptions {
  /** How many more attempts may follow the first. */
  readonly count: number;
  /** The delay before the next attempt. `attempt` is the number of the one that failed, from 1. */
  readonly delayMs?: number | ((attempt: number, error: unknown) => number) | undefined;
  /** Whether to retry after this error. By default, every error is retried. */
  readonly when?: ((error: unknown, attempt: number) => boolean) | undefined;
  /** In a fork, whether the delay frees the slot. The record keeps its key. Default false. */
  readonly releaseSlot?: boolean | undefined;
}

interface RetrySettings extends RetryOptions {
  readonly rateLimiter: Limiter | undefined;
  readonly instrumentation: Instrumentation | undefined;
  readonly scheduler: SchedulerLike | undefined;
}

/** Calls `runFunction` again when it fails. The run keeps its slot, unless its owner suspends it. */
export function withRetry(runFunction: RunFunction, settings: RetrySettings): RunFunction {
  return (run) => new RetriedAttempt(run, runFunction, settings, undefined).start(runFunction);
}

class RetriedAttempt extends Attempt {
  constructor(
    parentRun: Run,
    private readonly runFunction: RunFunction,
    private readonly settings: RetrySettings,
    private readonly retryScheduler: RetryScheduler | undefined,
  ) {
    super(parentRun);
  }

  onRunEnded(): void {
    const { parentRun, settings } = this;
    const { status, error } = this.run.outcome;
    if (status !== 'failed' || parentRun.cancellation !== undefined) return this.propagateOutcome();
    let delayMs: number | undefined;
    try {
      delayMs = this.getRetryDelayMs(error);
    } catch (optionError) {
      return this.propagateOutcome(createFailedOutcome(optionError));
    }
    const orphans = findOrphans(this.run);
    if (delayMs === undefined || orphans?.hasAbandoned) return this.propagateOutcome();
    parentRun.discardOutputs();
    settings.instrumentation?.onRetried(parentRun, error);
    const scheduler = this.retryScheduler ?? new RetryScheduler(parentRun, this.runFunction, settings);
    parentRun.setActiveSource(scheduler);
    if (orphans === undefined) return scheduler.schedule(delayMs);
    // Attempts never overlap, so an orphan that is abandoned ends the retries.
    waitForOrphans(orphans, () => {
      if (orphans.isEmpty) scheduler.schedule(delayMs);
      else if (parentRun.cancellation === undefined) this.propagateOutcome();
    });
  }

  /** `undefined` if `error` is not retried. */
  private getRetryDelayMs(error: unknown): number | undefined {
    const { count, when, delayMs = 0 } = this.settings;
    const { attempt } = this.run;
    const { name } = this.identity.definition;
    if (attempt > count || !this.isRetryable) return undefined;
    if (
      when !== undefined &&
      !assertSynchronousResult(when(error, attempt), name, 'retry.when', { cause: error })
    )
      return undefined;
    const delay = typeof delayMs === 'number' ? delayMs : delayMs(attempt, error);
    if (typeof delay === 'number' && delay >= 0) return delay;
    throw new DefinitionError(
      `${name}: retry.delayMs must return a number of 0 or more, but it returned ${formatValue(delay)}`,
      { cause: error },
    );
  }
}

/** Starts the later attempts of one run, each after its delay and when the limiters allow it. */
class RetryScheduler implements Closable {
  private readonly trampoline = new Trampoline(() => this.startAttemptIfDue());
  private readonly onDue = this.markDue.bind(this);
  private readonly timer: Timer;
  /** The monitor's comes first: it consumes nothing, so an attempt acquires both or neither. */
  private readonly limiters: Limiter[];
  private isDue = false;

  constructor(
    private readonly run: Run,
    private readonly runFunction: RunFunction,
    private readonly settings: RetrySettings,
  ) {
    const { instrumentation, rateLimiter, scheduler } = settings;
    this.timer = new Timer(this.onDelayEnded.bind(this), scheduler);
    this.limiters = [instrumentation && createMonitorLimiter(instrumentation, run.flow), rateLimiter].filter(
      (limiter) => limiter !== undefined,
    );
  }

  schedule(delayMs: number): void {
    if (this.run.cancellation !== undefined) return;
    if (delayMs === 0) return this.onDelayEnded();
    this.timer.arm(delayMs);
    if (this.settings.releaseSlot) this.run.owner.suspendRun?.(this.run);
  }

  /** The run has been aborted between two attempts. */
  close(): void {
    this.timer.disarm();
    for (const limiter of this.limiters) limiter.removeWaiter(this.onDue);
    this.run.resolve(undefined);
  }

  private onDelayEnded(): void {
    const { run } = this;
    run.attempt++;
    run.provenance = undefined;
    if (!run.owner.requeueRun?.(run)) this.markDue();
  }

  private markDue(): void {
    this.isDue = true;
    this.trampoline.run();
  }

  private startAttemptIfDue(): boolean {
    const { run, runFunction, settings } = this;
    if (!this.isDue || run.cancellation !== undefined) return false;
    this.isDue = false;
    const { definition, flow } = run.owner.identity;
    // In other nodes a synchronous step stays synchronous, and any other yields when its promise settles.
    const pendingYield =
      definition.isBackground && !settings.scheduler ? flow.timeSlicer.getPendingYield() : undefined;
    if (pendingYield !== undefined) void pendingYield.then(this.onDue);
    // The run has its slot, so only a pause of the monitor blocks it.
    else if (this.limiters.every((limiter) => limiter.tryAcquire(this.onDue, 0, run.input))) {
      run.call.environment.request?.onAttemptStarted(run);
      new RetriedAttempt(run, runFunction, settings, this).start(runFunction);
    }
    return true;
  }
}
