import { Observable, type Subscriber } from 'rxjs';
import type { Context, PartitionContext } from '../core/context.ts';
import { isObject } from '../options/validators.ts';
import { noop } from '../util/noop.ts';
import { formatShort } from './format.ts';
import { WorkError, type Hook, type Work } from './kit.ts';
import { getCyclic, type BodyKind, type StepBehaviour } from './scenario.ts';
import type { SimulatedProcess } from './simulated-process.ts';
import type { Simulation } from './simulation.ts';
import { lifeAt, MAIN_STEP, type Item, type Run } from './trace.ts';

type UserStep = (input: unknown, ctx: unknown) => unknown;
type Outcome = NonNullable<Run['outcome']>;

interface CallSpec {
  readonly step: string;
  readonly ctx: unknown;
  readonly input?: unknown;
  readonly isHook?: true;
  /** The argument of `work.wrap`. */
  readonly userStep?: UserStep;
}

export function createWork(host: SimulatedProcess, step = MAIN_STEP): Work<BodyKind> {
  const wrap = (userStep?: UserStep) => (input: unknown, ctx?: unknown) =>
    invokeStep(host, { step, input, ctx, userStep });
  return Object.assign(wrap(), { wrap, named: (name: string) => createWork(host, name) }) as Work<BodyKind>;
}

export function createHook(host: SimulatedProcess, step: string): Hook<BodyKind> {
  return (ctx) => invokeStep(host, { step, ctx, isHook: true }) as undefined;
}

/** RxJS operators pass an index where nodes pass a `ctx`. */
export function toContext(ctx: unknown): PartitionContext | undefined {
  return isObject(ctx) && 'provenance' in ctx ? (ctx as unknown as PartitionContext) : undefined;
}

function invokeStep(host: SimulatedProcess, spec: CallSpec): unknown {
  const call = new StepCall(host, spec);
  if (call.body === 'observable') {
    // Each subscription is a run.
    return new Observable((subscriber) => {
      if (!host.isSuspended) new StepCall(host, spec).runAsObservable(subscriber);
    });
  }
  if (host.isSuspended) return new Promise(noop);
  return call.body === 'sync' ? call.runSync() : call.runAsPromise();
}

/** One call of `work` or of a hook: executes its generated behaviour, and records it as a `Run`. */
class StepCall {
  readonly body: BodyKind;
  private readonly items: Item[];
  private readonly behaviour: StepBehaviour;
  private readonly signal: AbortSignal | undefined;
  private run!: Run;

  constructor(
    private readonly host: SimulatedProcess,
    private readonly spec: CallSpec,
  ) {
    this.items = spec.isHook ? [] : requireItems(host, spec);
    this.behaviour = getBehaviour(host.simulation, spec.step, this.items[0]);
    this.body = spec.userStep === undefined ? this.behaviour.body : 'promise';
    this.signal = (spec.ctx as Partial<Context> | undefined)?.signal;
  }

  runSync(): unknown {
    this.recordStart();
    if (this.signal?.aborted) this.recordAbort();
    return this.complete();
  }

  runAsPromise(): Promise<unknown> {
    const { behaviour, signal } = this;
    return new Promise((resolve, reject) => {
      let isDelayed = true;
      const settle = (outcome: Outcome, value: unknown): void => {
        signal?.removeEventListener('abort', onAbort);
        this.recordEnd(outcome, value);
        (outcome === 'completed' ? resolve : reject)(value);
      };
      const onDelayElapsed = (): void => {
        if (!isDelayed) return;
        isDelayed = false;
        try {
          const result = this.getResult();
          if (this.spec.userStep === undefined) return settle('completed', result);
          Promise.resolve(result).then(
            (value) => settle('completed', value),
            (error: unknown) => settle('failed', error),
          );
        } catch (error) {
          settle('failed', error);
        }
      };
      const onAbort = (): void => {
        this.recordAbort();
        if (behaviour.ignoresAbort || !isDelayed) return;
        isDelayed = false;
        cancelTimer?.();
        settle('cancelled', signal?.reason);
      };
      const cancelTimer = this.startTimer(onDelayElapsed);
      if (cancelTimer === undefined) void Promise.resolve().then(this.host.skipAfterCrash(onDelayElapsed));
      this.recordStart();
      if (signal?.aborted) onAbort();
      else signal?.addEventListener('abort', onAbort);
    });
  }

  runAsObservable(subscriber: Subscriber<unknown>): void {
    const onDelayElapsed = (): void => {
      try {
        const result = this.complete();
        if (result !== undefined) subscriber.next(result);
        if (subscriber.closed) this.run.isCutOff = true;
        subscriber.complete();
      } catch (error) {
        subscriber.error(error);
      }
    };
    const cancelTimer = this.startTimer(onDelayElapsed);
    this.recordStart();
    subscriber.add(() => {
      cancelTimer?.();
      this.recordAbort();
      this.recordEnd('cancelled');
    });
    if (cancelTimer === undefined && !subscriber.closed) onDelayElapsed();
  }

  /** Returns a function that cancels the timer, or undefined if `durationMs` is 0. */
  private startTimer(callback: () => void): (() => void) | undefined {
    const { durationMs } = this.behaviour;
    return durationMs > 0 ? this.host.schedule(durationMs, callback) : undefined;
  }

  private complete(): unknown {
    try {
      const result = this.getResult();
      this.recordEnd('completed', result);
      return result;
    } catch (error) {
      this.recordEnd('failed', error);
      throw error;
    }
  }

  private getResult(): unknown {
    const { step, input, ctx, userStep } = this.spec;
    if (this.behaviour.fails) throw new WorkError(`${step}(${formatShort(input)}) failed, as generated`);
    return userStep === undefined ? input : userStep(input, ctx);
  }

  /** The flow may react synchronously, even by stopping. */
  private recordStart(): void {
    const { step, input, isHook } = this.spec;
    const { recorder, markers } = this.host.simulation;
    const ctx = toContext(this.spec.ctx);
    this.run = recorder.startRun({
      step,
      input,
      items: this.items,
      abortable: this.signal !== undefined || this.body === 'observable',
      ctx: ctx && {
        provenance: ctx.provenance,
        input: ctx.input,
        common: ctx.common,
        transaction: ctx.transaction,
      },
    });
    markers?.onRunStart(this.run, ctx);
    this.host.trigger(isHook ? 'hook' : 'start');
  }

  private recordAbort(): void {
    if (this.run.ended === undefined) this.run.aborted ??= this.host.simulation.recorder.createMoment();
  }

  private recordEnd(outcome: Outcome, value?: unknown): void {
    if (this.run.ended !== undefined) return;
    const { recorder, markers } = this.host.simulation;
    markers?.onRunEnd(this.run, toContext(this.spec.ctx));
    recorder.endRun(this.run, outcome, value);
  }
}

function requireItems({ simulation, hasCrashed }: SimulatedProcess, { step, input, ctx }: CallSpec): Item[] {
  const items = simulation.recorder.findItems(input, step, toContext(ctx)?.provenance);
  if (items === undefined && !hasCrashed) {
    simulation.recordViolation(
      'known input',
      `${step} was called with ${formatShort(input)}, which is none of the inputs. Pass it the input or an array of ` +
        'inputs, set idOf if the flow changes them, or register a new one with kit.track.',
    );
  }
  return items ?? [];
}

// Keyed by item and attempt, not by start order, so that a rerun against another flow gets the same behaviour.
function getBehaviour(simulation: Simulation, step: string, item: Item | undefined): StepBehaviour {
  const { inputs, hooks } = simulation.scenario;
  const { trace } = simulation.recorder;
  const runs = trace.runs.filter((run) => run.step === step && (!item || run.items.includes(item)));
  const stepOffset = step === MAIN_STEP ? 0 : [...step].reduce((sum, char) => sum + char.charCodeAt(0), 0);
  if (item === undefined || inputs.length === 0) return getCyclic(hooks, stepOffset + runs.length);
  const { behaviours } = simulation.getPlan(item.arrival);
  const offset = stepOffset + item.offset;
  // After a crash the timings differ, but the same attempts fail.
  const runsSinceCrash = runs.filter(({ started }) => lifeAt(trace, started) === trace.crashes.length);
  const { fails } = getCyclic(behaviours, offset + runsSinceCrash.length);
  return { ...getCyclic(behaviours, offset + runs.length), fails };
}
