import type { Call } from '../core/call.ts';
import { Queue, type QueueNode } from '../util/queue.ts';

/** Delays the acceptance of a scope's inputs while the scope itself is busy with `limit` of them. */
export class AcceptanceLimiter {
  private activeCount = 0;
  private readonly unacceptedCalls = new Queue<Call>();

  constructor(private readonly limit: number) {}

  /** Accepts `call` now, or else queues it and returns its node. */
  accept(call: Call): QueueNode<Call> | undefined {
    return this.activeCount >= this.limit ? this.unacceptedCalls.push(call) : void call.accept();
  }

  acquire(): void {
    this.activeCount++;
  }

  release(): void {
    this.activeCount--;
    while (this.activeCount < this.limit && this.unacceptedCalls.size > 0)
      this.unacceptedCalls.shift()!.accept();
  }
}
