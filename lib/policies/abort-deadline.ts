import type { SchedulerLike } from 'rxjs';
import type { AbortCollector, Flow } from '../core/flow.ts';
import type { Run } from '../core/run.ts';
import type { Stoppable } from '../core/task-group.ts';
import { Timer } from '../util/timer.ts';

export const DEFAULT_ABORT_TIMEOUT_MS = 10_000;

export interface AbortSettings {
  readonly abortTimeoutMs?: number | undefined;
  readonly scheduler?: SchedulerLike | undefined;
}

/** Calls `abort`. The runs that it aborts, at any depth, are abandoned unless they end within `abortTimeoutMs`. */
export function abortWithDeadline(flow: Flow, settings: AbortSettings, abort: () => void): void {
  const deadline = new AbortDeadline(flow, settings);
  const outerCollector = flow.abortCollector;
  flow.abortCollector = deadline;
  try {
    abort();
  } finally {
    flow.abortCollector = outerCollector;
  }
  deadline.start();
}

/** The open deadlines of each flow. They delay its end, so that timed-out steps are cleaned up or abandoned first. */
const deadlinesByFlow = /* @__PURE__ */ new WeakMap<Flow, Set<AbortDeadline>>();

function createDeadlineSet(flow: Flow): Set<AbortDeadline> {
  const deadlines = new Set<AbortDeadline>();
  flow.addFinalizer(() => {
    deadlinesByFlow.delete(flow);
    for (const deadline of deadlines) deadline.retainFlow();
  });
  return deadlines;
}

/** The runs of one abort that have not ended, inner ones first. */
class AbortDeadline implements AbortCollector, Stoppable {
  private readonly runs = new Set<Run>();
  private readonly cleanUps: (() => void)[] = [];

  constructor(
    private readonly flow: Flow,
    private readonly settings: AbortSettings,
  ) {}

  addRun(run: Run): () => void {
    this.runs.add(run);
    return () => void (this.runs.delete(run) && this.runs.size === 0 && this.close());
  }

  start(): void {
    const { flow } = this;
    const { abortTimeoutMs = DEFAULT_ABORT_TIMEOUT_MS } = this.settings;
    if (this.runs.size === 0 || flow.isStopped) return;
    const tracking = flow.track(this);
    const deadlines = deadlinesByFlow.getOrInsertComputed(flow, createDeadlineSet).add(this);
    this.cleanUps.push(
      () => tracking.remove(),
      () => deadlines.delete(this),
    );
    if (abortTimeoutMs !== Infinity) this.armTimer(abortTimeoutMs, () => this.abandonRuns());
  }

  retainFlow(): void {
    const { flow } = this;
    // The stream's error may be the only report of the timeout, so it does not wait for `abortTimeoutMs`. A step that
    // honors its signal gets one timer tick to end, and clean-up keeps the full `abortTimeoutMs`.
    if (!flow.getFinalOutcome().ok)
      this.armTimer(1, () => this.runs.values().some((run) => run.isWorking) && this.abandonRuns());
    flow.retain();
    this.cleanUps.push(() => flow.release());
  }

  stop(): void {
    if (this.flow.isStopped) this.close();
  }

  private armTimer(delayMs: number, onDue: () => void): void {
    const timer = new Timer(onDue, this.settings.scheduler);
    timer.arm(delayMs);
    this.cleanUps.push(() => timer.disarm());
  }

  private abandonRuns(): void {
    // An outer run usually ends when its inner one is abandoned, and then removes itself from the set.
    for (const run of this.runs) run.abandon();
    this.runs.clear();
    this.close();
  }

  private close(): void {
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
  }
}
