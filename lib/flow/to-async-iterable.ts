import { isObservable, Subscription, type Observable } from 'rxjs';
import { Call, type CallObserver } from '../core/call.ts';
import type { Definition, NodeInstance } from '../core/definition.ts';
import { withEmission, type Emission } from '../core/emission.ts';
import { DefinitionError, formatValue } from '../core/errors.ts';
import type { Flow } from '../core/flow.ts';
import { COMPLETED, createDroppedOutcome, type Outcome } from '../core/outcome.ts';
import { createOperator } from '../core/pipe.ts';
import { withSubscribingFlow } from '../core/source-link.ts';
import type { Stoppable } from '../core/task-group.ts';
import { RingBuffer } from '../util/ring-buffer.ts';

/**
 * Creates an async iterable from an Observable: the inverse of `pull`. The nodes and the `pull` upstream are paused
 * while the loop's body runs, and a value is acknowledged to a checkpoint when the next one is requested. Each
 * iterator subscribes at its first `next`, and unsubscribes on `break`.
 *
 * @example
 * for await (const row of toAsyncIterable(pull(lines).pipe(fork(enrich)))) await write(row);
 */
export function toAsyncIterable<T>(source$: Observable<T>): AsyncIterable<T> {
  if (!isObservable(source$)) {
    throw new DefinitionError(
      `toAsyncIterable: the source must be an Observable, but is ${formatValue(source$)}`,
    );
  }
  return { [Symbol.asyncIterator]: () => createIterator(source$) };
}

function createIterator<T>(source$: Observable<T>): AsyncIterableIterator<T> {
  const instance = new IteratorInstance(source$);
  const iterator: AsyncIterableIterator<T> = {
    next: () => instance.requestValue() as Promise<IteratorResult<T>>,
    return: (value?: unknown) => {
      instance.close();
      return Promise.resolve({ done: true, value });
    },
    [Symbol.asyncIterator]: () => iterator,
  };
  return iterator;
}

/** A value whose producer is paused until the loop has processed it. One that needs an acknowledgement is a {@link Call}. */
interface BareInput {
  readonly input: unknown;
  readonly emission: Emission | undefined;
}

/** Unsubscribed → Open: the first request. Open → Failed: the source's error waits for a request. Any → Done. */
const enum IteratorState {
  Unsubscribed,
  Open,
  Failed,
  Done,
}

/** The last node of a pipe, with one slot whose step is the body of the loop. */
class IteratorInstance implements NodeInstance, Stoppable {
  private readonly inputs = new RingBuffer<Call | BareInput>();
  private readonly requests = new RingBuffer<PromiseWithResolvers<IteratorResult<unknown>>>();
  private readonly subscription = new Subscription();
  /** The input that the loop has received, until it requests the next. */
  private current: Call | BareInput | undefined = undefined;
  private flow: Flow | undefined = undefined;
  private state = IteratorState.Unsubscribed;
  private error: unknown = undefined;
  private isDispatching = false;

  constructor(private readonly source$: Observable<unknown>) {}

  requestValue(): Promise<IteratorResult<unknown>> {
    const request = Promise.withResolvers<IteratorResult<unknown>>();
    this.requests.push(request);
    if (this.state === IteratorState.Unsubscribed) this.subscribe();
    this.dispatch();
    return request.promise;
  }

  close(): void {
    this.state = IteratorState.Done;
    this.subscription.unsubscribe();
    this.dispatch();
  }

  trySubmitValue(input: unknown, _observer: CallObserver, emission: Emission | undefined): boolean {
    const flow = this.flow!;
    const canPause = emission !== undefined && flow.producer.tryAddEdge(emission);
    flow.retain();
    if (canPause) emission.pause();
    this.submit({ input, emission: canPause ? emission : undefined });
    return true;
  }

  submit(input: Call | BareInput): void {
    this.inputs.push(input);
    this.dispatch();
  }

  /** The current input is not acknowledged either: the body may have thrown. */
  stop(reason: unknown): void {
    for (let input; (input = this.takeCurrent() ?? (this.inputs.size > 0 && this.inputs.shift()));)
      this.endInput(input, createDroppedOutcome(reason));
  }

  private subscribe(): void {
    this.state = IteratorState.Open;
    const definition: Definition = {
      name: 'toAsyncIterable',
      hasInputQueue: true,
      isBackground: false,
      instantiate: ({ flow }) => {
        this.flow = flow;
        flow.track(this);
        return this;
      },
    };
    const subscribeToSource = (): void =>
      this.subscription.add(
        createOperator(definition)(this.source$).subscribe({
          error: (error: unknown) => this.onEnded(IteratorState.Failed, error),
          complete: () => this.onEnded(IteratorState.Done, undefined),
        }),
      );
    // The caller may be inside another pipe, which is neither this one's producer nor its next node.
    withSubscribingFlow(undefined, () => withEmission(undefined, subscribeToSource));
  }

  /** The flow has drained, so every value has been delivered. */
  private onEnded(state: IteratorState, error: unknown): void {
    this.state = state;
    this.error = error;
    this.dispatch();
  }

  // Ending an input resumes its producer, which may submit the next one on the same stack.
  private dispatch(): void {
    if (this.isDispatching) return;
    this.isDispatching = true;
    while (this.requests.size > 0 && this.advance());
    this.isDispatching = false;
  }

  /** Takes one step for the oldest request. Returns false if it has to wait for the source. */
  private advance(): boolean {
    if (this.state === IteratorState.Done) this.requests.shift().resolve({ done: true, value: undefined });
    else if (this.current !== undefined) this.endInput(this.takeCurrent()!, COMPLETED);
    else if (this.inputs.size > 0) {
      this.current = this.inputs.shift();
      this.requests.shift().resolve({ done: false, value: this.current.input });
    } else if (this.state === IteratorState.Failed) {
      this.state = IteratorState.Done;
      this.requests.shift().reject(this.error);
    } else return false;
    return true;
  }

  private takeCurrent(): Call | BareInput | undefined {
    const { current } = this;
    this.current = undefined;
    return current;
  }

  private endInput(input: Call | BareInput, outcome: Outcome): void {
    if (input instanceof Call) return input.end(outcome);
    input.emission?.resume();
    this.flow!.release();
  }
}
