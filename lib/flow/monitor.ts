import { Observable, Subject } from 'rxjs';
import type { Call } from '../core/call.ts';
import type { NodeIdentity } from '../core/definition.ts';
import { printError } from '../core/errors.ts';
import type { Flow } from '../core/flow.ts';
import {
  INSTRUMENTATION,
  type GraphTraceEvent,
  type Instrumentation,
  type InstrumentationListener,
  type MonitorRef,
} from '../core/instrumentation.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Provenance } from '../core/provenance.ts';
import type { Run } from '../core/run.ts';
import { validateValue } from '../options/validate-options.ts';
import { allowInfinity, createIntegerValidator } from '../options/validators.ts';
import { Queue, type QueueNode } from '../util/queue.ts';
import { createMailbox } from '../util/trampoline.ts';
import { checkPauseApplies } from './monitor-drain.ts';
import type { MonitorEvent, Stats } from './monitor-events.ts';

/** Observes and controls the nodes that it is given to. Its members may be destructured. */
export interface Monitor extends MonitorRef {
  /** The current counts, and then every change. Subscribing starts no work. */
  readonly stats$: Observable<Stats>;
  /** The events from now on. None is created while there is no subscriber. */
  readonly events$: Observable<MonitorEvent>;
  /** Starts no more runs or retries, except in a flow whose `drain` was called. Active attempts continue. */
  readonly pause: () => void;
  readonly resume: () => void;
  /** Changes the limit, from 1 up to the one that the node was built with. Lowering it cancels nothing. */
  readonly setConcurrency: (limit: number) => void;
  /** Lets records with `key` run again, after `perKey.stopOnError` has stopped it. */
  readonly resetKey: (key: unknown) => void;
}

/**
 * Creates a monitor, for the `monitor` option of `fork`, `parallel` and `iterative`.
 *
 * @example
 * const monitor = createMonitor();
 * monitor.stats$.subscribe(({ running, waiting }) => show(running, waiting));
 * files$.pipe(fork(upload, { monitor })).subscribe();
 */
export function createMonitor(): Monitor {
  const instrumentation = new MonitorInstrumentation();
  return {
    [INSTRUMENTATION]: instrumentation,
    stats$: new Observable<Stats>((subscriber) => {
      const subscription = instrumentation.stats$.subscribe(subscriber);
      subscriber.next({ ...instrumentation.counts });
      return subscription;
    }),
    events$: instrumentation.events$.asObservable(),
    pause: () => instrumentation.setPaused(true),
    resume: () => instrumentation.setPaused(false),
    setConcurrency: (limit) => instrumentation.setConcurrency(limit),
    resetKey: (key) => instrumentation.keyResetListeners.toArray().forEach((listener) => listener(key)),
  };
}

class MonitorInstrumentation implements Instrumentation {
  concurrency = Infinity;
  readonly counts = { waiting: 0, running: 0, completed: 0, failed: 0, dropped: 0 };
  readonly stats$ = new Subject<Stats>();
  readonly events$ = new Subject<MonitorEvent>();
  readonly keyResetListeners = new Queue<(key: unknown) => void>();
  private readonly suspendedRuns = new Set<Run>();
  private readonly limitListeners = new Queue<() => void>();
  private readonly onLimitChanged = this.notifyLimitListeners.bind(this);
  // A subscriber can cause the next report, which must not reach other subscribers before this one.
  private readonly enqueueReport = createMailbox<[MonitorEvent | false, Stats | false]>(([event, stats]) => {
    if (event) this.events$.next(event);
    if (stats) this.stats$.next(stats);
  });
  private listeners: Partial<InstrumentationListener>[] | undefined = undefined;
  private maxRegisteredLimit: number | undefined = undefined;
  private isPaused = false;

  get hasSubscribers(): boolean {
    return this.events$.observed;
  }

  get needsCalls(): boolean {
    return this.listeners !== undefined || this.hasSubscribers;
  }

  getLimit(flow: Flow): number {
    return this.isPaused && checkPauseApplies(flow, this.onLimitChanged) ? 0 : this.concurrency;
  }

  registerLimit(limit: number): void {
    this.maxRegisteredLimit = Math.max(this.maxRegisteredLimit ?? 1, limit);
  }

  addLimitListener(listener: () => void): QueueNode<() => void> {
    return this.limitListeners.push(listener);
  }

  addKeyResetListener(listener: (key: unknown) => void): QueueNode<(key: unknown) => void> {
    return this.keyResetListeners.push(listener);
  }

  addListener(listener: Partial<InstrumentationListener>): void {
    (this.listeners ??= []).unshift(listener);
  }

  setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    this.notifyLimitListeners();
  }

  setConcurrency(limit: number): void {
    const max = this.maxRegisteredLimit ?? Infinity;
    const validator = createIntegerValidator(1, max);
    validateValue(
      'setConcurrency',
      'the limit',
      limit,
      max === Infinity ? allowInfinity(validator) : validator,
    );
    this.concurrency = limit;
    this.notifyLimitListeners();
  }

  onQueued(identity: NodeIdentity, call: Call, count: number): void {
    if (this.listeners) this.notifyListeners('onQueued', [identity, call, count]);
    if (count === 0) return;
    this.counts.waiting += count;
    this.report(
      this.hasSubscribers && {
        type: 'queued',
        ...createEventBase(identity),
        arrival: call.arrivalIndex,
        count,
      },
    );
  }

  onValueQueued(): void {
    this.counts.waiting++;
    this.report(false);
  }

  onDequeued(identity: NodeIdentity, call: Call, count: number, outcome: Outcome): void {
    if (this.listeners) this.notifyListeners('onDequeued', [identity, call, count, outcome]);
    const { status, error } = outcome;
    this.counts.waiting -= count;
    this.counts[status] += count;
    const type = status === 'failed' ? 'refused' : 'withdrawn';
    this.report(
      this.hasSubscribers && { type, ...createEventBase(identity), arrival: call.arrivalIndex, count, error },
    );
  }

  onStarted(run: Run, slot: number): void {
    const isFirstStart = !this.endSuspension(run);
    if (this.listeners && isFirstStart) this.notifyListeners('onStarted', [run, slot]);
    this.counts.waiting--;
    this.counts.running++;
    this.report(isFirstStart && this.hasSubscribers && { type: 'started', ...createRunEventBase(run), slot });
  }

  onSuspended(run: Run): void {
    this.suspendedRuns.add(run);
    this.counts.running--;
    this.counts.waiting++;
    this.report(false);
  }

  onRetried(run: Run, error: unknown): void {
    if (this.listeners) this.notifyListeners('onRetried', [run, error]);
    if (this.hasSubscribers) this.report({ type: 'retried', ...createRunEventBase(run), error });
  }

  onEnded(run: Run): void {
    if (this.listeners) this.notifyListeners('onEnded', [run]);
    const { status: type, error } = run.outcome;
    this.counts[this.endSuspension(run) ? 'waiting' : 'running']--;
    this.counts[type]++;
    const base = this.hasSubscribers && createRunEventBase(run);
    this.report(base && (type === 'completed' ? { type, ...base } : { type, ...base, error }));
  }

  onInvocation(...parameters: Parameters<InstrumentationListener['onInvocation']>): void {
    if (this.listeners) this.notifyListeners('onInvocation', parameters);
    const [identity, type, invocation] = parameters;
    if (this.hasSubscribers) this.report({ type, ...createEventBase(identity), invocation });
  }

  onGraphEvent(identity: NodeIdentity, event: GraphTraceEvent): void {
    if (this.hasSubscribers) this.report({ ...createEventBase(identity), ...event });
  }

  /** Returns whether `run` was suspended. */
  private endSuspension(run: Run): boolean {
    return this.suspendedRuns.size > 0 && this.suspendedRuns.delete(run);
  }

  private notifyListeners<Name extends keyof InstrumentationListener>(
    name: Name,
    parameters: Parameters<InstrumentationListener[Name]>,
  ): void {
    for (const listener of this.listeners!) {
      try {
        if (listener[name] !== undefined) Reflect.apply(listener[name], listener, parameters);
      } catch (error) {
        printError(error);
      }
    }
  }

  private notifyLimitListeners(): void {
    for (const listener of this.limitListeners.toArray()) listener();
  }

  private report(event: MonitorEvent | false): void {
    const stats = this.stats$.observed && { ...this.counts };
    if (event || stats) this.enqueueReport([event, stats]);
  }
}

type EventBase = Pick<MonitorEvent, 'node' | 'instance' | 'at'>;

function createEventBase({ definition: { name, scheduler }, id }: NodeIdentity): EventBase {
  return { node: name, instance: id, at: scheduler?.now() ?? performance.timeOrigin + performance.now() };
}

function createRunEventBase(run: Run): EventBase & { provenance: Provenance } {
  return { ...createEventBase(run.owner.identity), provenance: run.getProvenance() };
}
