import type { Observer } from 'rxjs';
import { DefinitionError, formatValue } from '../core/errors.ts';
import { createCrashingStore } from './crashing-store.ts';
import { DRIVER_FACTORIES, type FeedDriver } from './feeds.ts';
import type { AnyBuilder, Kit } from './kit.ts';
import type { BodyKind, Crash, Trigger, PlannedInput } from './scenario.ts';
import type { Simulation } from './simulation.ts';
import { createHook, createWork, toContext } from './step-call.ts';

/** One process, from start to crash: builds the flow and supplies its inputs. */
export class SimulatedProcess {
  hasCrashed = false;
  isCheckpointEmpty = false;
  readonly driver: FeedDriver;
  private inputState: 'idle' | 'running' | 'stopped' = 'idle';
  private nextIndex = 0;
  private cancelInputTimer: (() => void) | undefined = undefined;

  constructor(
    readonly simulation: Simulation,
    build: AnyBuilder,
    private readonly inputs: readonly PlannedInput[],
    readonly plannedCrash: Crash | undefined,
  ) {
    const operator = build(createWork(this), this.createKit());
    if (typeof operator !== 'function') {
      throw new DefinitionError(
        `checkFlow: the builder must return an operator, but it returned ${formatValue(operator)}`,
      );
    }
    this.driver = DRIVER_FACTORIES[simulation.scenario.feed](operator, this);
    if (plannedCrash !== undefined && 'afterMs' in plannedCrash)
      this.schedule(plannedCrash.afterMs, () => simulation.crash());
  }

  /** If true, `work` never starts, so that a flow which repeats it synchronously cannot block the thread. */
  get isSuspended(): boolean {
    return this.hasCrashed || this.simulation.hasReachedRunLimit;
  }

  start(): void {
    const { simulation } = this;
    const observer: Observer<unknown> = {
      next: this.skipAfterCrash((value) => {
        simulation.recorder.addOutput(value);
        this.trigger('output');
      }),
      error: this.skipAfterCrash((error: unknown) => simulation.end('errored', error)),
      complete: this.skipAfterCrash(() => simulation.end('completed')),
    };
    this.driver.subscribe(observer, () => {
      if (this.inputState !== 'idle') return;
      this.inputState = 'running';
      this.scheduleInput();
    });
  }

  /** Called synchronously from a step, a hook or the subscriber. */
  trigger(trigger: Trigger): void {
    if (this.inputState === 'running' && this.inputs[this.nextIndex]?.emitTrigger === trigger)
      this.emitInput();
    this.simulation.trigger(trigger);
  }

  stopInputs(): void {
    this.inputState = 'stopped';
    this.cancelInputTimer?.();
  }

  crash(): void {
    this.hasCrashed = true;
    this.stopInputs();
    this.driver.stop();
  }

  schedule(delayMs: number, callback: () => void): () => void {
    return this.simulation.time.schedule(delayMs, this.skipAfterCrash(callback));
  }

  skipAfterCrash<Args extends unknown[]>(callback: (...args: Args) => unknown): (...args: Args) => void {
    return (...args) => {
      if (!this.hasCrashed) callback(...args);
    };
  }

  /** Schedules the next input, or else the completion of the source. */
  private scheduleInput(): void {
    const { time, scenario, recorder } = this.simulation;
    const planned = this.inputs[this.nextIndex];
    this.cancelInputTimer?.();
    this.cancelInputTimer = time.schedule(planned?.gapMs ?? scenario.closeAfterMs, () => {
      if (planned) return this.emitInput();
      recorder.trace.sourceCompleted = recorder.createMoment();
      this.driver.completeSource();
    });
  }

  private emitInput(): void {
    const planned = this.inputs[this.nextIndex++]!;
    this.scheduleInput();
    this.driver.emitInput(planned);
    const next = this.inputs[this.nextIndex];
    if (this.inputState === 'running' && next?.gapMs === 0 && next.isBurst) this.emitInput();
  }

  private createKit(): Kit<unknown, unknown, BodyKind> {
    const { recorder, scenario, markers } = this.simulation;
    return {
      given: scenario.given,
      report: this.skipAfterCrash((error, input) => recorder.addReport(error, input)),
      hooks: { onInitialize: createHook(this, 'initialize'), onFinalize: createHook(this, 'finalize') },
      hook: (name) => createHook(this, name),
      track: (input, ctx) => {
        if (this.hasCrashed) return input;
        const arrival = recorder.addArrival(input);
        markers?.inherit(arrival, toContext(ctx));
        return input;
      },
      note: this.skipAfterCrash((label, data) => recorder.addNote(label, data)),
      after: (delayMs, callback) => void this.schedule(delayMs, callback),
      store: createCrashingStore(this),
    };
  }
}
