import { AckCounter } from '../../../checkpoint/ack/ack-counter.ts';
import { WorkOutputs, type OutputTracker } from '../../../checkpoint/ack/output-tracker.ts';
import type { RecordNamespace } from '../../../checkpoint/record-namespace.ts';
import type { Sink } from '../../../core/sink.ts';
import { TaskGroup } from '../../../core/task-group.ts';
import { Queue } from '../../../util/queue.ts';
import { stripIds, type Tokens } from '../token-list.ts';

/** The interpreter's side of one output. `release` is always called, and `emit` before it unless the flow aborts. */
export interface OutputSource {
  readonly isResumed: boolean;
  emit(emitTo: (sink: Sink) => void): void;
  release(): void;
  onSettled(): void;
}

/** One record of `outputs/`, from its creation until every node that received its tokens has settled them. */
class StoredOutput extends AckCounter {
  readonly outputs: WorkOutputs;

  constructor(
    private readonly owner: StoredOutputs,
    readonly name: string,
    readonly tokens: Tokens,
    readonly source: OutputSource,
  ) {
    const { tracker } = owner;
    super(owner);
    const workId = `${tracker.session.id}/output.${name}`;
    this.outputs = new WorkOutputs(tracker, this, workId, source.isResumed, 'streamed');
  }

  override release(): void {
    super.release();
    if (this.childCount === 0) this.source.onSettled();
  }

  protected onWorkSettled(isNacked: boolean): void {
    this.owner.settle(this, isNacked);
  }
}

/**
 * The outputs of a graph with a checkpoint. Each is persisted before it is emitted, because the ids downstream are
 * derived from its record name, which a restart would otherwise reuse for other tokens.
 */
export class StoredOutputs extends TaskGroup {
  /** How many outputs have not been emitted, or have not settled downstream. */
  private unsettledCount = 0;
  private failedCount = 0;
  /** How many outputs at the front of `pending` have been persisted. */
  private persistedCount = 0;
  /** How many tokens of the current output have not been emitted yet. */
  private remainingTokenCount = 0;
  readonly records: RecordNamespace;
  private readonly pending = new Queue<StoredOutput>();

  constructor(
    root: RecordNamespace,
    readonly tracker: OutputTracker,
  ) {
    super(tracker.session.flow);
    this.records = root.getChild('outputs');
  }

  /** Whether every output has settled, or only waits in a graph downstream. */
  get isIdle(): boolean {
    return this.childCount === 0;
  }

  /** Whether a restart has no output to emit again, apart from those that the end of the job releases. */
  get isFinished(): boolean {
    return this.unsettledCount + this.failedCount === 0 && this.tracker.retained.isSettled();
  }

  /** Whether the token that is being emitted on this stack is the only unsettled one. */
  get isEmittingLastToken(): boolean {
    const outputs = this.tracker.getFinalOutputs();
    if (outputs === undefined || this.failedCount + this.remainingTokenCount > 0) return false;
    if (outputs.kind === 'restored') return this.unsettledCount === 0;
    return outputs.work instanceof StoredOutput && this.unsettledCount === 1;
  }

  add(name: string, tokens: Tokens, source: OutputSource): void {
    const plainTokens = stripIds(tokens);
    const output = new StoredOutput(this, name, plainTokens, source);
    this.records.setLazy(name, () => plainTokens, "the activity's output");
    this.unsettledCount++;
    this.pending.push(output);
    this.records.session.writer.onPersisted(() => {
      this.persistedCount++;
      this.emitPersisted();
    });
  }

  /** The flow has aborted. The records stay. */
  dropPending(): void {
    for (let output; (output = this.pending.shift());) {
      output.markFailed();
      output.source.release();
      output.release();
    }
  }

  settle(output: StoredOutput, isNacked: boolean): void {
    this.unsettledCount--;
    if (isNacked && !output.isUnacknowledged) this.failedCount++;
    if (!isNacked) {
      this.records.session.updateAtomically(() => {
        this.records.delete(output.name);
        output.outputs.commit();
      });
    }
    output.source.onSettled();
  }

  private emitPersisted(): void {
    if (!this.tracker.retained.waitUntilReplayed(() => this.emitPersisted())) return;
    const { flow } = this.records.session;
    while (this.persistedCount > 0 && flow.abortState === undefined) {
      this.persistedCount--;
      const output = this.pending.shift()!;
      output.source.emit((sink) => {
        this.remainingTokenCount = output.tokens.length;
        for (const token of output.tokens) {
          this.remainingTokenCount--;
          if (flow.abortState === undefined) output.outputs.emit(sink, { ...token });
        }
      });
      output.release();
      output.source.release();
    }
  }
}
