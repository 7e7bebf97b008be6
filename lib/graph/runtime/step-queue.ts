import type { CheckpointSession } from '../../checkpoint/session.ts';
import { getCurrentEmission, withEmission } from '../../core/emission.ts';
import { printError } from '../../core/errors.ts';
import { RingBuffer } from '../../util/ring-buffer.ts';

export interface QueuedStep {
  step(): void;
}

export interface StepQueueOwner {
  /** Called when the queue is empty, and again for as long as it returns true. */
  onIdle(): boolean;
  /** A step has thrown `error` and left the interpreter's state undefined. */
  onCrash(error: unknown): void;
}

const enum QueueState {
  Idle,
  Draining,
  Crashed,
}

const matchAll = (): boolean => true;

/**
 * Runs the interpreter's steps in FIFO order. A step only enqueues further steps, so no chain or cycle in the graph
 * deepens the stack. Every asynchronous callback enters the interpreter through `runToCompletion`.
 *
 * - `Idle` to `Draining` and back: the outermost `runToCompletion`.
 * - `Draining` to `Crashed`: a step throws. No further step runs, but changes still apply, because they abort runs.
 */
export class StepQueue {
  private state = QueueState.Idle;
  private readonly steps = new RingBuffer<QueuedStep>();
  private readonly prioritySteps = new RingBuffer<QueuedStep>();
  private readonly boundRunSteps = this.runSteps.bind(this);

  constructor(
    private readonly owner: StepQueueOwner,
    /** Each drain is one atomic update of it. */
    private readonly session: CheckpointSession | undefined,
  ) {}

  /** A step with priority runs before all ordinary ones. */
  enqueue(step: QueuedStep, hasPriority = false): void {
    (hasPriority ? this.prioritySteps : this.steps).push(step);
  }

  enqueueCallback(callback: () => void): void {
    this.enqueue({ step: callback });
  }

  /** Calls `change`, and then drains the queue unless this call is nested in another. */
  runToCompletion(change: () => void): void {
    const { session } = this;
    if (this.state !== QueueState.Idle) return this.applyChange(change);
    if (session === undefined) return this.drainQueue(change);
    // A flow that finished inside the update would discard its last changes as partial.
    session.flow.retain();
    session.updateAtomically(() => this.drainQueue(change));
    session.flow.release();
  }

  runWhile(matches: (step: QueuedStep) => boolean): void {
    while (!this.hasCrashed) {
      const steps = this.prioritySteps.size > 0 ? this.prioritySteps : this.steps;
      if (steps.size === 0 || !matches(steps.get(0)!)) return;
      steps.shift().step();
    }
  }

  private get hasCrashed(): boolean {
    return this.state === QueueState.Crashed;
  }

  private drainQueue(change: () => void): void {
    // The current emission is an input of the graph. Pipes inside actions must not pause it.
    if (getCurrentEmission() !== undefined) return withEmission(undefined, () => this.drainQueue(change));
    this.state = QueueState.Draining;
    this.applyChange(change);
    this.applyChange(this.boundRunSteps);
    if (!this.hasCrashed) this.state = QueueState.Idle;
  }

  private runSteps(): void {
    do this.runWhile(matchAll);
    while (!this.hasCrashed && (this.owner.onIdle() || this.steps.size + this.prioritySteps.size > 0));
  }

  private applyChange(change: () => void): void {
    try {
      change();
    } catch (error) {
      if (this.hasCrashed) return printError(error);
      this.state = QueueState.Crashed;
      this.owner.onCrash(error);
    }
  }
}
