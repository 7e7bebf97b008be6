import { memoryStore } from '../checkpoint/memory-store.ts';
import { captureUnhandledErrors, type FakeClock } from './fake-clock.ts';
import type { AnyBuilder } from './kit.ts';
import type { Violation } from './law.ts';
import { SimulatedProcess } from './simulated-process.ts';
import { IsolationMarkers } from './isolation-markers.ts';
import { TraceRecorder, type ItemOptions } from './trace-recorder.ts';
import { getCyclic, type CrashSource, type Trigger, type PlannedInput, type Scenario } from './scenario.ts';
import type { Arrival, End } from './trace.ts';
import { describeHang } from './check-trace.ts';
import { VirtualTime } from './virtual-time.ts';
import { formatCount, formatFull } from './format.ts';

/** Exceeding these limits counts as a livelock. */
const BASE_RUN_LIMIT = 1000;
const RUNS_PER_ITEM = 20;
const MAX_ROUNDS_WITHOUT_EVENTS = 2000;

export interface SimulationSettings extends ItemOptions<unknown> {
  readonly fakeClock: FakeClock;
  readonly marksRuns: boolean;
  readonly crashes?: CrashSource | undefined;
}

/** Runs one scenario against one flow, and records its trace. */
export class Simulation {
  readonly time: VirtualTime;
  readonly recorder: TraceRecorder;
  readonly markers: IsolationMarkers | undefined;
  readonly store = memoryStore();
  readonly arrivalsByInput = new Map<PlannedInput, Arrival>();
  /** The first violation of a built-in check. */
  violation: Violation | undefined = undefined;
  private maxRuns = BASE_RUN_LIMIT;
  private host!: SimulatedProcess;
  private readonly stopTriggers = new Set<Trigger | undefined>();

  constructor(
    private readonly build: AnyBuilder,
    readonly scenario: Scenario,
    private readonly settings: SimulationSettings,
  ) {
    this.time = new VirtualTime(settings.fakeClock, scenario, (callback) => this.runEvent(callback));
    this.recorder = new TraceRecorder(scenario.feed, settings, () => this.time.now);
    this.markers = settings.marksRuns ? new IsolationMarkers() : undefined;
  }

  get hasReachedRunLimit(): boolean {
    return this.recorder.trace.runs.length >= this.maxRuns;
  }

  async run(): Promise<this> {
    const { stopAtMs } = this.scenario;
    const restore = captureUnhandledErrors(
      (value) => this.recorder.addNote('console.error', value),
      (error) => this.recordUncaughtError('unhandled rejection', error),
    );
    try {
      if (stopAtMs !== undefined) this.time.schedule(stopAtMs, () => this.stop());
      this.startProcess();
      await this.runEventLoop();
      return this;
    } finally {
      restore();
      this.markers?.dispose();
    }
  }

  /** A replayed input reuses its `Arrival`. */
  deliver(planned: PlannedInput, emit: (arrival: Arrival) => void): void {
    const arrival = this.arrivalsByInput.getOrInsertComputed(planned, ({ input }) =>
      this.recorder.addArrival(input),
    );
    this.maxRuns += RUNS_PER_ITEM * arrival.items.length;
    this.stopTriggers.add(planned.stopTrigger);
    this.runAsSender(arrival, () => emit(arrival));
  }

  /** An input from `kit.track` reuses the plan of a generated input. */
  getPlan(arrival: Arrival): PlannedInput {
    for (const [planned, known] of this.arrivalsByInput) if (known === arrival) return planned;
    return getCyclic(this.scenario.inputs, arrival.index);
  }

  trigger(trigger: Trigger): void {
    if (this.stopTriggers.has(trigger)) this.stop();
  }

  /** Returns false, without crashing, if the stream or the job has ended. */
  crash(): boolean {
    const { recorder } = this;
    const { end, sourceCompleted } = recorder.trace;
    // A replayed job that has cleared its checkpoint is complete. A restart would begin a new job.
    const isJobComplete =
      this.settings.crashes === 'replayed' && this.host.isCheckpointEmpty && sourceCompleted !== undefined;
    if (end !== undefined || isJobComplete) return false;
    recorder.addCrash(this.settings.crashes === 'live');
    this.host.crash();
    this.time.schedule(0, () => recorder.trace.end ?? this.startProcess());
    return true;
  }

  end(how: End['how'], error?: unknown): void {
    this.recorder.trace.end ??= { ...this.recorder.createMoment(), how, error };
    this.host.stopInputs();
  }

  recordViolation(law: string, message: string, cause?: unknown): void {
    this.violation ??= { law, message, cause };
  }

  private startProcess(): void {
    const { inputs, crashes } = this.scenario;
    const isLive = this.settings.crashes === 'live';
    const remaining = isLive ? inputs.filter((input) => !this.arrivalsByInput.has(input)) : inputs;
    const plannedCrash = crashes[this.recorder.trace.crashes.length];
    this.host = new SimulatedProcess(this, this.build, remaining, plannedCrash);
    this.runEvent(() => this.host.start());
  }

  private async runEventLoop(): Promise<void> {
    const { time, recorder } = this;
    const { trace } = recorder;
    let hasCheckedLeftovers = false;
    for (let roundCount = 0; roundCount < MAX_ROUNDS_WITHOUT_EVENTS && !this.hasReachedRunLimit;) {
      roundCount = time.hasEvents ? 0 : roundCount + 1;
      if (await time.runDueEvents()) continue;
      trace.rests.push(recorder.createMoment());
      if (trace.end !== undefined && !hasCheckedLeftovers) {
        hasCheckedLeftovers = true;
        trace.leftovers.push(...this.host.driver.getLeftovers());
        if (time.timerCount > 0) trace.leftovers.push(formatCount(time.timerCount, 'timer'));
      }
      if (!time.advance()) return;
    }
    if (trace.end === undefined)
      this.recordViolation('no hang', describeHang(trace, 'The flow never becomes idle.'));
  }

  private stop(): void {
    if (this.recorder.trace.end !== undefined) return;
    this.end('stopped');
    this.host.driver.stop();
  }

  private runEvent(callback: () => void): void {
    try {
      this.runAsSender(undefined, callback);
    } catch (error) {
      this.recordUncaughtError('uncaught exception', error);
    }
  }

  private runAsSender(sender: Arrival | undefined, callback: () => void): void {
    if (this.markers === undefined) callback();
    else this.markers.runAsSender(sender, callback);
  }

  private recordUncaughtError(description: string, error: unknown): void {
    this.recordViolation('no uncaught error', `${description}: ${formatFull(error)}`, error);
  }
}
