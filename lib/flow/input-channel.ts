import { Observable, Subject, distinctUntilChanged, type SchedulerLike } from 'rxjs';
import type { TimeSlicer } from '../util/time-slicer.ts';
import { Timer } from '../util/timer.ts';
import type { InputState } from './input-list.ts';

/** An emission visits every input, so it is delayed by 1 ms for each this many. */
const INPUTS_PER_DELAY_MS = 200;

type States = readonly InputState[];

const hasSameStates = (one: States, other: States): boolean =>
  one.length === other.length && one.every((state, index) => state === other[index]);

/** The `inputs$` of a started flow. It emits the list on subscription, and then once for each group of changes. */
export class InputChannel {
  readonly inputs$ = new Observable<States>((subscriber) => {
    const states = this.listStates();
    if (this.hasEnded) subscriber.next(states);
    subscriber.add(this.subject.subscribe(subscriber));
    subscriber.next(states);
    return () => void (this.subject.observed || this.timer.disarm());
  }).pipe(distinctUntilChanged(hasSameStates));
  private readonly subject = new Subject<States>();
  private readonly timer: Timer;
  private lastCount = 0;
  private hasEnded = false;

  constructor(
    private readonly getStates: () => States,
    private readonly timeSlicer: TimeSlicer,
    private readonly scheduler: SchedulerLike | undefined,
  ) {
    this.timer = new Timer(() => this.emitStates(), scheduler);
  }

  scheduleEmission(): void {
    if (!this.subject.observed) return;
    const delayMs = Math.floor(this.lastCount / INPUTS_PER_DELAY_MS);
    if (delayMs > 0 || this.scheduler !== undefined) this.timer.arm(delayMs);
    else void this.timeSlicer.yieldToEventLoop().then(() => this.emitStates());
  }

  end(): void {
    this.hasEnded = true;
    this.emitStates();
    this.timer.disarm();
    this.subject.complete();
  }

  private listStates(): States {
    const states = this.getStates();
    this.lastCount = states.length;
    return states;
  }

  private emitStates(): void {
    if (this.subject.observed) this.subject.next(this.listStates());
  }
}
