import type { Queue, QueueAddOptions } from 'p-queue';
import TinyQueue from 'tinyqueue';

type Task = () => Promise<unknown>;

interface Entry {
  readonly task: Task;
  readonly priority: number;
  readonly sequenceNumber: number;
}

function throwUnsupported(): never {
  throw new Error('HeapQueue supports only enqueue, dequeue and size');
}

/** A `queueClass` on a binary heap. p-queue's documentation advises a custom class for long priority queues. */
export class HeapQueue implements Queue<Task, QueueAddOptions> {
  private readonly heap = new TinyQueue<Entry>(
    [],
    (one, other) => other.priority - one.priority || one.sequenceNumber - other.sequenceNumber,
  );
  private enqueuedCount = 0;
  readonly filter = throwUnsupported;
  readonly setPriority = throwUnsupported;
  readonly remove = throwUnsupported;

  get size(): number {
    return this.heap.length;
  }

  enqueue(task: Task, options?: QueueAddOptions): void {
    this.heap.push({ task, priority: options?.priority ?? 0, sequenceNumber: this.enqueuedCount++ });
  }

  dequeue(): Task | undefined {
    return this.heap.pop()?.task;
  }
}
