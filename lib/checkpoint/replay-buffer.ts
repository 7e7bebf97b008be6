import type { Stoppable } from '../core/task-group.ts';
import { Queue, type QueueNode } from '../util/queue.ts';
import { Trampoline } from '../util/trampoline.ts';
import { createInputChangedError } from './errors.ts';
import type { CheckpointSession } from './session.ts';

/** Compares the inputs that arrive after a restart with those that the checkpoint recorded. */
export interface ReplayVerifier<T> {
  /** Whether every recorded input has been verified. */
  readonly isComplete: boolean;
  /** Throws if `input` has changed. After `false`, the next `advance` calls it again with the same `input`. */
  verify(input: T): boolean;
  /** Takes ownership of a verified `input`, which has left the buffer. */
  onVerified(input: T): void;
  /** How many recorded inputs have been received, such as `2 of the 5 recorded arrivals`. */
  describeProgress(): string;
}

/** The node behind a {@link ReplayBuffer}. */
export interface ReplayTarget<T> {
  /** Verification is complete. The buffered inputs follow through `submit`, unless this calls `takeAll`. */
  onReplayed(): void;
  submit(input: T): void;
  /** The flow aborted or its source failed. The target must end `inputs`, which were never submitted. */
  onStopped(inputs: T[], reason: unknown): void;
}

/**
 * Buffers a node's inputs until its checkpoint is open and the replayed inputs are verified.
 *
 * - `opening` to `verifying`: `open` is called.
 * - `verifying` to `draining`: the verifier is complete. A changed or truncated input aborts the flow instead.
 * - `draining` to `passThrough`: the buffer is empty.
 * - Any state to `passThrough`: `stop` or `takeAll` is called.
 */
export class ReplayBuffer<T> implements Stoppable {
  private state: 'opening' | 'verifying' | 'draining' | 'passThrough' = 'opening';
  private inputs = new Queue<T>();
  private readonly trampoline = new Trampoline(() => this.step());
  private readonly registration: QueueNode<Stoppable>;
  private verifier: ReplayVerifier<T> | undefined = undefined;

  constructor(
    private readonly session: CheckpointSession,
    private readonly target: ReplayTarget<T>,
  ) {
    this.registration = session.flow.track(this);
  }

  get size(): number {
    return this.inputs.size;
  }

  get isPassThrough(): boolean {
    return this.state === 'passThrough';
  }

  /** Starts verification. `restoredInputs` come from the checkpoint, and precede the buffered inputs. */
  open(verifier: ReplayVerifier<T>, restoredInputs: readonly T[] = []): void {
    if (this.state !== 'opening') return;
    const buffered = this.inputs.toArray();
    this.inputs = new Queue();
    for (const input of [...restoredInputs, ...buffered]) this.inputs.push(input);
    this.verifier = verifier;
    this.state = 'verifying';
    this.advance();
  }

  add(input: T): void {
    if (this.isPassThrough) return this.target.submit(input);
    this.inputs.push(input);
    this.advance();
  }

  /** Call when the flow's source has ended, or when `verify` may have stopped returning `false`. */
  advance(): void {
    this.trampoline.run();
  }

  /** Removes and returns the buffered inputs. Later inputs pass through. */
  takeAll(): T[] {
    if (!this.isPassThrough) this.registration.remove();
    this.state = 'passThrough';
    this.verifier = undefined;
    return Array.from({ length: this.size }, () => this.inputs.shift()!);
  }

  stop(reason: unknown): void {
    if (!this.isPassThrough) this.target.onStopped(this.takeAll(), reason);
  }

  /** Returns whether another step may be possible. */
  private step(): boolean {
    const { flow } = this.session;
    if (flow.isStopped || flow.abortState !== undefined) return false;
    if (this.state === 'verifying') return this.verifyNext(this.verifier!);
    if (this.state !== 'draining') return false;
    if (this.size > 0) this.target.submit(this.inputs.shift()!);
    else this.takeAll();
    return true;
  }

  private verifyNext(verifier: ReplayVerifier<T>): boolean {
    const { session } = this;
    if (verifier.isComplete) {
      this.state = 'draining';
      this.target.onReplayed();
      return true;
    }
    if (this.size === 0) {
      if (!session.flow.isClosed) return false;
      const outcome = session.flow.getFinalOutcome();
      if (outcome.ok)
        session.fail(
          createInputChangedError(session.key, `the source ended after ${verifier.describeProgress()}`),
        );
      else this.stop(outcome.error);
      return false;
    }
    try {
      // `verify` can run user code, which can stop the flow.
      if (!verifier.verify(this.inputs.first!) || this.isPassThrough) return false;
    } catch (error) {
      session.fail(error);
      return false;
    }
    verifier.onVerified(this.inputs.shift()!);
    return true;
  }
}
