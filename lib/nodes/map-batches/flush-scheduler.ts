import type { SchedulerLike } from 'rxjs';
import type { Flow } from '../../core/flow.ts';
import { findBusyUpstream } from '../../core/upstream-stages.ts';
import { DeadlineQueue } from '../../scheduling/deadline-queue.ts';
import { Queue } from '../../util/queue.ts';
import type { RecordBatch } from './record-batch.ts';

/** A close listener cannot be removed, so each flow has one, for the schedulers that have a filling batch. */
const schedulersByFlow = /* @__PURE__ */ new WeakMap<Flow, Set<FlushScheduler>>();

function getActiveSchedulers(flow: Flow): Set<FlushScheduler> {
  return schedulersByFlow.getOrInsertComputed(flow, () => {
    const schedulers = new Set<FlushScheduler>();
    flow.addCloseListener(() => [...schedulers].forEach((scheduler) => scheduler.flushIfExhausted()));
    return schedulers;
  });
}

/** Decides when a batch that is not full is due: after `maxDelayMs`, or once its flow has no more input. */
export class FlushScheduler {
  /** The batches that have not been submitted, oldest first. */
  readonly batches = new Queue<RecordBatch>();
  private readonly deadlines: DeadlineQueue<RecordBatch> | undefined;
  private readonly onUpstreamIdle = this.flushIfExhausted.bind(this);
  private isTurnPending = false;

  /** `flush` must `remove` the batch. */
  constructor(
    private readonly flow: Flow,
    maxDelayMs: number,
    private readonly scheduler: SchedulerLike | undefined,
    readonly flush: (batch: RecordBatch) => void,
  ) {
    this.deadlines = maxDelayMs > 0 ? new DeadlineQueue(maxDelayMs, flush, scheduler) : undefined;
  }

  add(batch: RecordBatch): void {
    batch.fillingNode = this.batches.push(batch);
    if (this.deadlines === undefined || (this.flow.isClosed && !this.awaitUpstream(batch)))
      return this.flushAfterTurn();
    batch.deadline = this.deadlines.add(batch);
    this.deadlines.syncTimer();
    getActiveSchedulers(this.flow).add(this);
  }

  /** The timer stays armed for the next batch, until {@link releaseTimer}. */
  remove(batch: RecordBatch): void {
    batch.fillingNode?.remove();
    batch.deadline?.remove();
  }

  /** Call when the node has no batch left, or has stopped. */
  releaseTimer(): void {
    if (this.deadlines === undefined) return;
    this.deadlines.syncTimer();
    getActiveSchedulers(this.flow).delete(this);
  }

  /** The flow is closed, so only an earlier stage of a chain is worth waiting for. */
  flushIfExhausted(): void {
    this.flushEach(this.batches.toArray().filter((batch) => !this.awaitUpstream(batch)));
  }

  private awaitUpstream(batch: RecordBatch): boolean {
    const upstream = findBusyUpstream(batch.firstObserver);
    upstream?.addIdleListener(this.onUpstreamIdle);
    return upstream !== undefined;
  }

  private flushAfterTurn(): void {
    if (this.isTurnPending) return;
    this.isTurnPending = true;
    const onTurn = (): void => {
      this.isTurnPending = false;
      this.flushEach(this.batches.toArray());
    };
    if (this.scheduler === undefined) void this.flow.timeSlicer.yieldToEventLoop().then(onTurn);
    else this.scheduler.schedule(onTurn);
  }

  private flushEach(batches: readonly RecordBatch[]): void {
    for (const batch of batches) this.flush(batch);
  }
}
