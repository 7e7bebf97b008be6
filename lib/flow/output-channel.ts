import { Observable, Subject } from 'rxjs';
import { Call, createCallObserver, getAck } from '../core/call.ts';
import { getCurrentEmission } from '../core/emission.ts';
import type { Flow } from '../core/flow.ts';
import { COMPLETED, type Outcome } from '../core/outcome.ts';
import { noop } from '../util/noop.ts';
import { Queue } from '../util/queue.ts';

/**
 * The `output$` of a started flow. Resumed work has no sender to reply to, so its outputs are buffered, and stay in the
 * checkpoint, until the first subscriber or the drain.
 */
export class OutputChannel {
  readonly output$ = new Observable<unknown>((subscriber) => {
    subscriber.add(this.subject.subscribe(subscriber));
    this.flushBuffer();
  });
  private readonly subject = new Subject<unknown>();
  private readonly buffer = new Queue<Call>();
  private isBuffering = true;

  constructor(private readonly flow: Flow) {
    flow.addCloseListener(() => this.flushBuffer());
  }

  get isObserved(): boolean {
    return this.subject.observed;
  }

  emit(value: unknown): void {
    const ack = this.isBuffering ? getAck(getCurrentEmission()) : undefined;
    if (!ack?.isResumed) return this.publish(value);
    const caller = createCallObserver(
      this.flow.environment,
      { onOutput: (output) => this.publish(output) },
      noop,
    );
    this.buffer.push(new Call(value, ack.acknowledgeOnSettle(caller)));
  }

  end(outcome: Outcome): void {
    if (outcome.ok) this.subject.complete();
    else this.subject.error(outcome.error);
  }

  private publish(value: unknown): void {
    if (this.flow.abortState === undefined && this.subject.observed) this.subject.next(value);
  }

  private flushBuffer(): void {
    // A stop must leave the buffered outputs in the checkpoint.
    for (let call; !this.flow.isStopped && (call = this.buffer.shift());) {
      call.onOutput(call.input);
      call.end(COMPLETED);
    }
    this.isBuffering = false;
  }
}
