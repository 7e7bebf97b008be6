import { skip, Subject, Subscription, type Observable } from 'rxjs';
import { FlowClosedError } from '../core/errors.ts';
import type { NodeRef } from '../core/node-types.ts';
import type { Stats } from '../flow/monitor-events.ts';
import { createMonitor, type Monitor } from '../flow/monitor.ts';
import { start, type StartedFlow } from '../flow/start.ts';
import type { SendOptions } from '../flow/started-flow-controller.ts';
import { Deferred } from '../util/deferred.ts';

/** Updated at most once per animation frame. */
export interface FlowState {
  readonly stats: Stats;
  readonly paused: boolean;
  /** The last argument of `setConcurrency`. While undefined, the node's own limit applies. */
  readonly concurrency: number | undefined;
  /** The error that ended the flow, if any. The error of a single input rejects its `send` instead. */
  readonly error: unknown;
}

/** Referentially stable until the dependencies change. */
export interface FlowControls<In, Out, Reply> extends Pick<Monitor, 'pause' | 'resume' | 'setConcurrency'> {
  readonly send: StartedFlow<In, Out, Reply>['send'];
  /** The node's outputs. Hot, continues across `restart`, and never completes or errors. */
  readonly output$: Observable<Out>;
  /** Aborts active runs, drops queued inputs and resets `stats`. Keeps `paused` and `concurrency`. */
  readonly restart: () => void;
}

const INITIAL_STATE: FlowState = {
  stats: { waiting: 0, running: 0, completed: 0, failed: 0, dropped: 0 },
  paused: false,
  concurrency: undefined,
  error: undefined,
};

export const getInitialState = (): FlowState => INITIAL_STATE;

/** A flow as a React external store. Each `mount` starts a new flow. */
export class FlowStore<In, Out, Reply> {
  /** Includes the changes that have not been published in `snapshot`. */
  private readonly state = { ...INITIAL_STATE };
  private snapshot = INITIAL_STATE;
  private listener: (() => void) | undefined = undefined;
  private frameId: number | undefined = undefined;
  private readonly outputs$ = new Subject<Out>();
  /** Sends made before `mount`: the effects of children run before their parent's. */
  private readonly pendingSends: (() => void)[] = [];
  private flow: StartedFlow<In, Out, Reply> | undefined = undefined;
  private monitor: Monitor | undefined = undefined;
  private subscription = Subscription.EMPTY;
  private wasMounted = false;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listener = listener;
    this.update({});
    return () => {
      if (this.frameId !== undefined) cancelAnimationFrame(this.frameId);
      this.listener = this.frameId = undefined;
    };
  };
  readonly getState = (): FlowState => this.snapshot;
  readonly controls: FlowControls<In, Out, Reply> = {
    send: (input, options) => this.flow?.send(input, options) ?? this.sendOnMount(input, options),
    output$: this.outputs$.asObservable(),
    pause: () => this.setPaused(true),
    resume: () => this.setPaused(false),
    setConcurrency: (concurrency) => {
      this.monitor?.setConcurrency(concurrency);
      this.update({ concurrency });
    },
    restart: () => {
      if (this.flow === undefined) return;
      this.unmount();
      this.mount();
    },
  };

  constructor(private readonly build: (monitor: Monitor) => NodeRef<In, Out, Reply>) {}

  /** Returns the function that unmounts. */
  mount(): () => void {
    const { state } = this;
    const monitor = (this.monitor = createMonitor());
    const node = this.build(monitor);
    if (state.concurrency !== undefined) monitor.setConcurrency(state.concurrency);
    if (state.paused) monitor.pause();
    this.flow = start(node);
    this.wasMounted = true;
    this.update({ stats: INITIAL_STATE.stats, error: undefined });
    this.subscription = monitor.stats$.pipe(skip(1)).subscribe((stats) => this.update({ stats }));
    this.subscription.add(
      this.flow.output$.subscribe({
        next: (output) => this.outputs$.next(output),
        error: (error: unknown) => this.update({ error }),
      }),
    );
    this.flushPendingSends();
    return () => this.unmount();
  }

  /** Publishes at most once per animation frame. */
  private update(changes: Partial<FlowState>): void {
    const state = Object.assign(this.state, changes);
    if (this.listener === undefined) return;
    this.frameId ??= requestAnimationFrame(() => {
      this.frameId = undefined;
      if ((Object.keys(state) as (keyof FlowState)[]).every((key) => state[key] === this.snapshot[key]))
        return;
      this.snapshot = { ...state };
      this.listener?.();
    });
  }

  private unmount(): void {
    const { flow } = this;
    this.flow = this.monitor = undefined;
    this.subscription.unsubscribe();
    flow?.stop();
  }

  private setPaused(paused: boolean): void {
    // Update the state first: resuming starts runs, which may call `pause` reentrantly.
    this.update({ paused });
    if (paused) this.monitor?.pause();
    else this.monitor?.resume();
  }

  private sendOnMount(input: In, options: SendOptions | undefined): Promise<Reply> {
    const reply = new Deferred<Reply>();
    // As with any send, a drop is not an unhandled rejection.
    const fail = (error: Error): void =>
      reply.reject(error, error instanceof FlowClosedError || options?.signal?.aborted === true);
    this.pendingSends.push(() => {
      if (this.flow !== undefined) this.flow.send(input, options).then(reply.resolve.bind(reply), fail);
      else
        fail(new FlowClosedError('useFlow: the component has unmounted, or its dependencies have changed'));
    });
    // Strict mode remounts synchronously. Any other unmount is permanent.
    if (this.wasMounted) void Promise.resolve().then(() => this.flushPendingSends());
    return reply.promise;
  }

  private flushPendingSends(): void {
    for (const send of this.pendingSends.splice(0)) send();
  }
}
