import { asyncScheduler } from 'rxjs';
import { isFakeTimerFunction } from '../util/fake-timers.ts';
import { RingBuffer } from '../util/ring-buffer.ts';
import type { TimeSlicer } from '../util/time-slicer.ts';
import type { DemandGraphNode, Emission } from './emission.ts';

/** The number of consecutive values that a linked `pull` emits, with no input at its consumer, before it yields. */
const MAX_UNRECEIVED_COUNT = 256;

/** What the demand of a consumer needs from its flow. */
interface ConsumerFlow {
  readonly producer: DemandGraphNode;
  readonly timeSlicer: TimeSlicer;
}

/**
 * The backpressure of one pipe on the producers that are linked to it. An emission lasts for one synchronous `next`,
 * so an input that has passed an asynchronous operator cannot pause its producer. It pauses this object instead,
 * which counts the waiting inputs. Each producer checks that count after it has emitted a value.
 */
export class Demand implements Emission {
  readonly producer = undefined;
  inputCount = 0;
  /** False once an input has shown that an inferred link may belong to a subscription that user code has made. */
  areInferredLinksValid = true;
  private linkCount = 0;
  /** The producers that the pipe's own `subscribe` has reached. Their synchronous inputs pause nothing else. */
  private readonly initialProducers = new Set<object>();
  /** The first of them, which saves most pipes a lookup per input. */
  private firstProducer: object | undefined = undefined;
  private pauseCount = 0;
  private resumeCount = 0;
  /** Each is resumed when as many inputs have been accepted as were waiting at its pause, so that none starves. */
  private readonly waiters = new RingBuffer<{ readonly emission: Emission; readonly resumeAt: number }>();

  constructor(readonly flow: ConsumerFlow) {}

  /** `origin` is the `producer` of the link's emissions, or the emission if it has none. Returns the unlink function. */
  addLink(origin: object, isInitial: boolean): () => void {
    this.linkCount++;
    if (isInitial) {
      this.initialProducers.add(origin);
      this.firstProducer ??= origin;
    }
    return () => {
      this.linkCount--;
      this.initialProducers.delete(origin);
      if (this.firstProducer === origin) this.firstProducer = undefined;
    };
  }

  /** Counts an input that has arrived with `emission`. Returns the emission to pause while that input waits. */
  registerInput(emission: Emission | undefined): Emission | undefined {
    this.inputCount++;
    if (this.linkCount === 0) return emission;
    if (emission === undefined) return this;
    const origin = emission.producer ?? emission;
    return origin === this.firstProducer || this.initialProducers.has(origin)
      ? emission
      : new CountedEmission(emission, this);
  }

  /** Pauses `emission` if inputs are waiting, unless that would close a cycle. */
  applyBackpressure(emission: Emission): void {
    if (this.resumeCount >= this.pauseCount || !this.flow.producer.tryAddEdge(emission)) return;
    this.waiters.push({ emission, resumeAt: this.pauseCount });
    emission.pause();
  }

  pause(): void {
    this.pauseCount++;
  }

  resume(): void {
    this.resumeCount++;
    this.resumeWaiters();
  }

  /** The pipe takes no more input. A producer that other subscribers share must not wait for it. */
  close(): void {
    this.resumeCount = Infinity;
    this.resumeWaiters();
  }

  private resumeWaiters(): void {
    const { waiters } = this;
    while (waiters.size > 0 && waiters.get(0)!.resumeAt <= this.resumeCount)
      waiters.shift().emission.resume();
  }
}

/** The emission of a producer inside an operator such as `mergeMap`. Its pause also applies to the outer producers. */
class CountedEmission implements Emission {
  readonly producer: DemandGraphNode | undefined;

  constructor(
    private readonly emission: Emission,
    private readonly demand: Demand,
  ) {
    this.producer = emission.producer;
  }

  get emittingRun(): Emission['emittingRun'] {
    return this.emission.emittingRun;
  }

  pause(): void {
    this.demand.pause();
    this.emission.pause();
  }

  resume(): void {
    this.emission.resume();
    this.demand.resume();
  }
}

/** A producer's side of its link to the {@link Demand} of the next pipe. */
export class DemandLink {
  private lastInputCount: number;
  private unreceivedCount = 0;

  /** `isInferred`: the producer subscribed while the pipe did, but its subscriber does not lead to the pipe. */
  constructor(
    private readonly demand: Demand,
    private readonly isInferred: boolean,
  ) {
    this.lastInputCount = demand.inputCount;
  }

  /** Call after each value. Pauses `emission` if the consumer has waiting inputs. */
  applyBackpressure(emission: Emission | undefined): void {
    if (emission !== undefined && this.isValid) this.demand.applyBackpressure(emission);
  }

  /** Call after each value. Pauses `emission` for a turn of the event loop, in which operators can emit what they hold. */
  yieldIfUnreceived(emission: Emission): void {
    const { inputCount, flow } = this.demand;
    this.unreceivedCount = inputCount === this.lastInputCount ? this.unreceivedCount + 1 : 0;
    this.lastInputCount = inputCount;
    if (this.unreceivedCount < MAX_UNRECEIVED_COUNT) return;
    this.unreceivedCount = 0;
    // A test in virtual time does not wait for the event loop.
    if (!this.isValid || flow.timeSlicer.hasScheduler || isTimeVirtual()) return;
    emission.pause();
    void flow.timeSlicer.yieldToEventLoop().then(() => {
      this.applyBackpressure(emission);
      emission.resume();
    });
  }

  private get isValid(): boolean {
    return !this.isInferred || this.demand.areInferredLinksValid;
  }
}

/** Whether fake timers are installed, or `TestScheduler.run` has replaced the clock of RxJS with its frame count. */
function isTimeVirtual(): boolean {
  return isFakeTimerFunction(setTimeout) || Date.now() > asyncScheduler.now();
}
