import { getCurrentEmission, withEmission, type Emission } from '../core/emission.ts';
import { RunTimeoutError } from '../core/errors.ts';
import { markAsOrphan } from '../core/orphans.ts';
import { createFailedOutcome, type Outcome } from '../core/outcome.ts';
import type { Run, RunFunction } from '../core/run.ts';
import type { Sink } from '../core/sink.ts';
import type { TaskGroup } from '../core/task-group.ts';
import { DeadlineQueue, type Deadline } from '../scheduling/deadline-queue.ts';
import { abortWithDeadline, DEFAULT_ABORT_TIMEOUT_MS, type AbortSettings } from './abort-deadline.ts';
import { Attempt } from './attempt.ts';

interface TimeoutSettings extends AbortSettings {
  readonly timeoutMs: number;
}

/** Aborts and fails an attempt after `timeoutMs`. A step that is still executing then becomes an orphan. */
export function withTimeout(runFunction: RunFunction, settings: TimeoutSettings): RunFunction {
  const deadlines = new DeadlineQueue<TimedAttempt>(
    settings.timeoutMs,
    (attempt) => attempt.expire(),
    settings.scheduler,
  );
  return (run) => new TimedAttempt(run, deadlines, settings).start(runFunction);
}

/** Its deadline is removed while the next node pauses one of its outputs, and then restarts. */
class TimedAttempt extends Attempt implements Sink {
  private deadline: Deadline<TimedAttempt> | undefined = undefined;
  private timeoutOutcome: Outcome | undefined = undefined;
  private pauseCount = 0;
  /** Set once the timeout has been reported for a step that had not ended. */
  private removeOrphan: (() => void) | undefined = undefined;

  constructor(
    parentRun: Run,
    private readonly deadlines: DeadlineQueue<TimedAttempt>,
    private readonly settings: TimeoutSettings,
  ) {
    super(parentRun);
    this.run.sink = this;
  }

  override start(runFunction: RunFunction): void {
    this.deadline = this.deadlines.add(this);
    super.start(runFunction);
    this.deadlines.syncTimer();
  }

  override close(): void {
    const { flow } = this.run;
    const { timeoutMs, abortTimeoutMs = DEFAULT_ABORT_TIMEOUT_MS, scheduler } = this.settings;
    this.removeDeadline();
    if (flow.abortCollector !== undefined) return super.close();
    // A cancellation must not remove the bound that `timeoutMs` puts on the wait for the step.
    abortWithDeadline(flow, { abortTimeoutMs: timeoutMs + abortTimeoutMs, scheduler }, () => super.close());
  }

  onRunEnded(): void {
    this.removeDeadline();
    if (this.removeOrphan === undefined) return this.propagateOutcome(this.timeoutOutcome);
    this.removeOrphan();
    this.batchGroup?.release();
  }

  expire(): void {
    const { run, settings } = this;
    if (!run.isWorking) return;
    const error = new RunTimeoutError(this.identity.definition.name, settings.timeoutMs);
    this.timeoutOutcome = createFailedOutcome(error);
    abortWithDeadline(run.flow, settings, () => run.abort(error));
    if (run.hasEnded) return;
    this.removeOrphan = markAsOrphan(run, false);
    this.batchGroup?.retain();
    this.propagateOutcome(this.timeoutOutcome);
  }

  onOutput(value: unknown): void {
    const emission = getCurrentEmission();
    if (emission === undefined || !this.run.isWorking) this.parentRun.onOutput(value);
    else this.forwardStreamedOutput(emission, value);
  }

  discardOutputs(): void {
    this.parentRun.discardOutputs();
  }

  /** A batch commits or rolls back only after everything that it started, so an orphan retains it. */
  private get batchGroup(): TaskGroup | undefined {
    const { batch, taskGroup } = this.run.call.environment;
    return batch && taskGroup;
  }

  private forwardStreamedOutput(emission: Emission, value: unknown): void {
    const pause = (): void => {
      if (this.pauseCount++ === 0) this.removeDeadline();
      emission.pause();
    };
    const resume = (): void => {
      if (--this.pauseCount === 0 && this.run.isWorking && this.run.cancellation === undefined) {
        this.deadline = this.deadlines.add(this);
        this.deadlines.syncTimer();
      }
      emission.resume();
    };
    const { producer, emittingRun, bufferedOutput } = emission;
    withEmission({ producer, emittingRun, bufferedOutput, pause, resume }, () =>
      this.parentRun.onOutput(value),
    );
  }

  private removeDeadline(): void {
    this.deadline?.remove();
    this.deadlines.syncTimer();
  }
}
