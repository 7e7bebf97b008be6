import type { NodeIdentity } from '../core/definition.ts';
import {
  BackpressureCounter,
  BufferedOutput,
  getCurrentEmission,
  withEmission,
  type Emission,
} from '../core/emission.ts';
import type { Outcome } from '../core/outcome.ts';
import { getOutputOrigin, type OutputOrigin } from '../core/output-origin.ts';
import { Run } from '../core/run.ts';
import type { Sink } from '../core/sink.ts';
import type { AsyncContext } from '../util/async-context.ts';
import { appendItem } from '../util/intrusive-list.ts';
import { RingBuffer } from '../util/ring-buffer.ts';
import { Trampoline } from '../util/trampoline.ts';

export const DEFAULT_WINDOW = 1024;

/** Marks an index whose entry was delivered before an earlier one. */
const DELIVERED = null;

/** The node whose outputs are reordered. */
export interface ReorderOwner<Target> {
  readonly identity: NodeIdentity;
  /** False while an older input may need the slot of a run that the buffer would pause. */
  readonly canPauseRuns?: boolean;
  /** The last output of a closed entry has been emitted. */
  onDelivered(target: Target, outcome: Outcome): void;
  /** The window has advanced since `isInWindow` returned false. */
  onWindowAdvanced(): void;
}

/**
 * Emits the outputs of many runs in the order of their indexes, as fast as the next node accepts them. Every index from
 * 0 up must be added and closed, in any order.
 */
export class ReorderBuffer<Target extends Sink> {
  private readonly entries = new RingBuffer<ReorderEntry<Target> | typeof DELIVERED>();
  private readonly trampoline = new Trampoline(() => this.advance());
  readonly backpressure: BackpressureCounter;
  private headIndex = 0;
  /** The `headIndex` at which `isInWindow` first returned false, until `onWindowAdvanced` is called. */
  private blockedHeadIndex: number | undefined = undefined;

  constructor(
    readonly owner: ReorderOwner<Target>,
    readonly window: number,
  ) {
    this.backpressure = new BackpressureCounter(owner.identity.flow.producer, () => this.flush());
  }

  /** Whether the input with this index is near enough to the oldest unfinished one to start. */
  isInWindow(index: number): boolean {
    if (index - this.headIndex < this.window) return true;
    this.blockedHeadIndex ??= this.headIndex;
    return false;
  }

  /** Whether an output of the input with this index need not wait. */
  canEmit(index: number): boolean {
    return index === this.headIndex && !this.backpressure.isPaused && !this.trampoline.isRunning;
  }

  getOrAddEntry(index: number, target: Target, asyncContext: AsyncContext): ReorderEntry<Target> {
    const offset = index - this.headIndex;
    let entry = this.entries.get(offset);
    if (!entry) this.entries.set(offset, (entry = new ReorderEntry(this, index, target, asyncContext)));
    return entry;
  }

  removeEntry(index: number, target: Target, outcome: Outcome): void {
    const { entries } = this;
    entries.set(index - this.headIndex, DELIVERED);
    for (; entries.get(0) === DELIVERED; this.headIndex++) entries.shift();
    this.owner.onDelivered(target, outcome);
    if (this.blockedHeadIndex !== undefined || entries.get(0)?.canEmitNext) this.flush();
  }

  /** Emits what it can, if `index` is the oldest one. */
  flush(index = this.headIndex): void {
    if (index === this.headIndex) this.trampoline.run();
  }

  /** Discards the buffered outputs. */
  stop(): void {
    const entries = Array.from({ length: this.entries.size }, (_, offset) => this.entries.get(offset));
    for (const entry of entries) entry?.discardOutputs();
  }

  private advance(): boolean {
    const head = this.entries.get(0);
    if (head?.canEmitNext && !this.backpressure.isPaused) head.emitNextOutput();
    else if ((this.blockedHeadIndex ?? this.headIndex) === this.headIndex) return false;
    else {
      this.blockedHeadIndex = undefined;
      this.owner.onWindowAdvanced();
    }
    return true;
  }
}

const enum EntryState {
  Buffering,
  Emitting,
  Delivered,
}

/** The position of one input in the order, and the outputs that wait there. */
export class ReorderEntry<Target extends Sink> implements Sink {
  private state = EntryState.Buffering;
  private outputs: unknown[] | undefined = undefined;
  private emittedCount = 0;
  /** That of the latest output. */
  private origin: OutputOrigin | undefined = undefined;
  private pausedEmissions: Emission[] | undefined = undefined;
  /** Set by `close`. */
  private outcome: Outcome | undefined = undefined;

  constructor(
    private readonly buffer: ReorderBuffer<Target>,
    private readonly index: number,
    private readonly target: Target,
    private readonly asyncContext: AsyncContext,
  ) {}

  get hasOutputs(): boolean {
    return this.outputs !== undefined && this.emittedCount < this.outputs.length;
  }

  get canEmitNext(): boolean {
    return this.hasOutputs && this.state === EntryState.Buffering;
  }

  onOutput(value: unknown): void {
    if (this.state === EntryState.Delivered) return this.target.onOutput(value);
    const { buffer } = this;
    value = buffer.owner.identity.flow.captureOutput?.(value) ?? value;
    const emission = getCurrentEmission();
    this.origin = getOutputOrigin(emission);
    // A run emits in its own async context.
    const isInContext = emission instanceof Run && emission.asyncContext === this.asyncContext;
    if (isInContext && this.state === EntryState.Buffering && !this.hasOutputs && buffer.canEmit(this.index))
      return this.emit(value);
    this.outputs = appendItem(this.outputs, value);
    buffer.flush(this.index);
    if ((this.outputs?.length ?? 0) < buffer.window || buffer.owner.canPauseRuns === false) return;
    // One input with unbounded outputs must not fill the buffer. A run of an inner node is never paused, because an
    // earlier input may need its slot.
    if (emission?.emittingRun?.owner.identity !== buffer.owner.identity) return;
    emission.pause();
    this.pausedEmissions = appendItem(this.pausedEmissions, emission);
  }

  discardOutputs(): void {
    this.emittedCount = this.outputs?.length ?? 0;
    this.removeIfDone();
  }

  /** No more outputs will come. */
  close(outcome: Outcome): void {
    this.outcome = outcome;
    this.removeIfDone();
  }

  emitNextOutput(): void {
    this.asyncContext.run((value) => this.emit(value), this.outputs![this.emittedCount++]);
  }

  private emit(value: unknown): void {
    this.state = EntryState.Emitting;
    const { backpressure } = this.buffer;
    const output = (backpressure.bufferedOutput = value instanceof BufferedOutput ? value : undefined);
    backpressure.outputOrigin = this.origin;
    withEmission(backpressure, () => this.target.onOutput(output ? output.value : value));
    backpressure.bufferedOutput = backpressure.outputOrigin = undefined;
    this.state = EntryState.Buffering;
    if (this.hasOutputs) this.buffer.flush(this.index);
    else this.removeIfDone();
  }

  private removeIfDone(): void {
    if (this.hasOutputs || this.state !== EntryState.Buffering) return;
    const { pausedEmissions, outcome } = this;
    this.outputs = this.pausedEmissions = undefined;
    this.emittedCount = 0;
    if (outcome !== undefined) {
      this.state = EntryState.Delivered;
      this.buffer.removeEntry(this.index, this.target, outcome);
    }
    pausedEmissions?.forEach((emission) => emission.resume());
  }
}
