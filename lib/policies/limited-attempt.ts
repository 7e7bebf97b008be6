import type { Definition } from '../core/definition.ts';
import { getCurrentEmission, withEmission } from '../core/emission.ts';
import type { Flow } from '../core/flow.ts';
import type { EndWait } from '../core/limited-run.ts';
import { findOrphans, waitForOrphans } from '../core/orphans.ts';
import { createFailedOutcome, type Outcome } from '../core/outcome.ts';
import type { Run, RunFunction } from '../core/run.ts';
import type { Sink } from '../core/sink.ts';
import type { AdaptiveSample } from '../scheduling/adaptive-limit.ts';
import { Permit } from '../scheduling/permit.ts';
import { Attempt, interceptEmission } from './attempt.ts';
import type { NodeLimiter } from './node-limiter.ts';

/** Holds the permit that `limiter` has reserved until the work of `runFunction` ends. `bodyNode` is the node that it runs, if any. */
export function withPermit(
  runFunction: RunFunction,
  limiter: NodeLimiter,
  bodyNode?: Definition,
): RunFunction {
  return (run) => {
    const reservation = limiter.takeReservation();
    if (!(reservation instanceof Permit)) {
      if (run.owner instanceof Attempt) run.owner.isRetryable = false;
      return run.fail(reservation.error);
    }
    const attempt = new LimitedAttempt(run, limiter, reservation);
    if (bodyNode !== undefined) attempt.waitForBody(bodyNode);
    attempt.start(runFunction);
  };
}

class LimitedAttempt extends Attempt implements Sink {
  /** Cleared once the result has been reported to the adaptive limit. */
  private sample: AdaptiveSample | undefined;
  private hasWaitedForOutput = false;

  constructor(
    parentRun: Run,
    private readonly limiter: NodeLimiter,
    private readonly permit: Permit,
  ) {
    super(parentRun);
    const { adaptiveLimit, runningCount, scheduler } = limiter.queue;
    this.sample = adaptiveLimit?.onStarted(runningCount, scheduler);
  }

  /** The runs of a body have other owners, so their backpressure is observed on their outputs. */
  waitForBody(bodyNode: Definition): void {
    this.run.sink = this;
    this.beginWait(bodyNode);
  }

  override beginWait(target: Definition | Flow | undefined): EndWait {
    this.hasWaitedForOutput ||= target === undefined;
    return this.permit.beginWait(this.limiter.getWaitTarget(target));
  }

  override onWorkEnded(run: Run): void {
    if (run.outcome.ok) this.reportSample(run.outcome);
    this.releasePermit();
  }

  override close(): void {
    super.close();
    this.permit.cancelResumption();
  }

  onRunEnded(): void {
    let { outcome } = this.run;
    try {
      this.reportSample(outcome);
    } catch (optionError) {
      outcome = createFailedOutcome(optionError);
    }
    const orphans = findOrphans(this.run);
    if (orphans === undefined) this.permit.release();
    else {
      this.permit.cancelResumption();
      waitForOrphans(orphans, () => this.releasePermit());
    }
    // One unsubscription stops several flows in turn, and the later ones must not start an attempt in between.
    const isDeferred = this.run.flow.abortState !== undefined;
    // Handlers come before the next start, so that one which calls `pauseFor` prevents it.
    this.limiter.queue.notifyAfter(() => this.propagateOutcome(outcome), isDeferred);
  }

  onOutput(value: unknown): void {
    const emission = getCurrentEmission();
    if (emission === undefined) return this.parentRun.onOutput(value);
    const endWaits: EndWait[] = [];
    const pause = (): void => {
      endWaits.push(this.beginWait(undefined));
      emission.pause();
    };
    const resume = (): void => endWaits.pop()!(() => emission.resume());
    withEmission(interceptEmission(emission, pause, resume), () => this.parentRun.onOutput(value));
  }

  discardOutputs(): void {
    this.parentRun.discardOutputs();
  }

  private releasePermit(): void {
    this.permit.release();
    this.limiter.queue.scheduleNotification();
  }

  private reportSample({ status, error }: Outcome): void {
    const { sample } = this;
    if (sample === undefined) return;
    const { adaptiveLimit, runningCount } = this.limiter.queue;
    this.sample = undefined;
    if (status === 'completed') adaptiveLimit!.onSucceeded(sample, !this.hasWaitedForOutput);
    else if (status === 'failed' && adaptiveLimit!.isOverload(error))
      adaptiveLimit!.onOverloaded(sample, runningCount);
  }
}
