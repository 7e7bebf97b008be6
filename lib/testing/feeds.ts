import { defer, Observable, Subject, Subscription, type Observer, type OperatorFunction } from 'rxjs';
import type { Branch, Node } from '../core/node-types.ts';
import { start } from '../flow/start.ts';
import { pull } from '../sources/pull.ts';
import { noop } from '../util/noop.ts';
import { formatCount } from './format.ts';
import type { PlannedInput } from './scenario.ts';
import type { SimulatedProcess } from './simulated-process.ts';
import type { Arrival } from './trace.ts';

/** Supplies the inputs of a flow and subscribes to its outputs. */
export interface FeedDriver {
  /** Calls `onReady` when the flow has subscribed to its source. */
  subscribe(observer: Observer<unknown>, onReady: () => void): void;
  emitInput(planned: PlannedInput): void;
  completeSource(): void;
  stop(): void;
  /** Describes the resources that the flow has not released. */
  getLeftovers(): string[];
}

type Operator = OperatorFunction<unknown, unknown>;

export const DRIVER_FACTORIES = { push: createPushDriver, pull: createPullDriver, send: createSendDriver };

function createPipeDriver(
  operator: Operator,
  source: Observable<unknown>,
  isSubscribed: () => boolean,
): Pick<FeedDriver, 'subscribe' | 'stop' | 'getLeftovers'> {
  const subscription = new Subscription();
  return {
    subscribe: (observer, onReady) =>
      subscription.add(operator(defer(() => (onReady(), source))).subscribe(observer)),
    stop: () => subscription.unsubscribe(),
    getLeftovers: () => (isSubscribed() ? ['a subscription to the source'] : []),
  };
}

function createPushDriver(operator: Operator, { simulation }: SimulatedProcess): FeedDriver {
  const source = new Subject<unknown>();
  return {
    ...createPipeDriver(operator, source, () => source.observed),
    emitInput(planned) {
      if (source.observed) simulation.deliver(planned, () => source.next(planned.input));
    },
    completeSource: () => source.complete(),
  };
}

function createPullDriver(operator: Operator, { simulation }: SimulatedProcess): FeedDriver {
  let lastArrival: Arrival | undefined;
  const buffer: PlannedInput[] = [];
  let state: 'open' | 'closing' | 'closed' = 'open';
  let resumeReader: (() => void) | undefined;
  const reader: AsyncIterator<PlannedInput> = {
    async next() {
      if (lastArrival !== undefined) simulation.recorder.markAccepted(lastArrival);
      while (buffer.length === 0 && state === 'open')
        await new Promise<void>((resolve) => (resumeReader = resolve));
      if (buffer.length > 0) return { value: buffer.shift()! };
      state = 'closed';
      return { done: true, value: undefined };
    },
    return() {
      state = 'closed';
      return Promise.resolve({ done: true, value: undefined });
    },
  };
  const source = new Observable<unknown>((subscriber) =>
    pull({ [Symbol.asyncIterator]: () => reader }).subscribe({
      next: (planned) =>
        simulation.deliver(planned, (arrival) => {
          lastArrival = arrival;
          subscriber.next(planned.input);
        }),
      complete: () => subscriber.complete(),
    }),
  );
  return {
    ...createPipeDriver(operator, source, () => resumeReader !== undefined && state !== 'closed'),
    emitInput(planned) {
      buffer.push(planned);
      resumeReader?.();
    },
    completeSource() {
      if (state === 'open') state = 'closing';
      resumeReader?.();
    },
  };
}

function createSendDriver(operator: Operator, host: SimulatedProcess): FeedDriver {
  const { simulation } = host;
  const { recorder, markers } = simulation;
  const flow = start(operator as Node<unknown, unknown, unknown>);
  const listeners = new Set<unknown>();

  async function recordSend(reply: Promise<unknown>, arrival: Arrival): Promise<void> {
    const send = arrival.send!;
    try {
      send.reply = await reply;
      send.answered = recorder.createMoment();
      recorder.markAccepted(arrival, send.answered);
      await (send.reply as Partial<Branch<unknown>>).result?.catch(
        (error: unknown) => (send.resultError = error),
      );
    } catch (error) {
      if (host.hasCrashed) return;
      send.rejected = recorder.createMoment();
      send.error = error;
    }
    send.settled ??= recorder.createMoment();
  }

  return {
    subscribe(observer, onReady) {
      flow.output$.subscribe(observer);
      onReady();
    },
    emitInput: (planned) =>
      simulation.deliver(planned, (arrival) => {
        let signal: AbortSignal | undefined;
        if (planned.cancelAfterMs !== undefined) {
          const controller = new AbortController();
          signal = trackListeners(controller.signal, listeners);
          host.schedule(planned.cancelAfterMs, () => {
            arrival.cancelled ??= recorder.createMoment();
            controller.abort();
          });
        }
        arrival.send = {};
        void recordSend(flow.send(planned.input, { signal, meta: markers?.createMeta(arrival) }), arrival);
      }),
    completeSource: () =>
      void flow.drain().then(
        host.skipAfterCrash((counts) => (recorder.trace.counts = counts)),
        noop,
      ),
    stop: flow.stop,
    getLeftovers: () => (listeners.size > 0 ? [formatCount(listeners.size, 'abort listener')] : []),
  };
}

function trackListeners(signal: AbortSignal, listeners: Set<unknown>): AbortSignal {
  const add = signal.addEventListener.bind(signal);
  const remove = signal.removeEventListener.bind(signal);
  signal.addEventListener = (type: string, listener: EventListenerOrEventListenerObject): void => {
    listeners.add(listener);
    add(type, listener);
  };
  signal.removeEventListener = (type: string, listener: EventListenerOrEventListenerObject): void => {
    listeners.delete(listener);
    remove(type, listener);
  };
  return signal;
}
