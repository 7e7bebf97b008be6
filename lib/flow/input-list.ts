import { createUniqueId } from '../core/provenance.ts';

/** An input of a started flow that has not finished. */
export interface InputState<In = unknown> {
  /** The id from `send` or from the node's `id` option, or else a generated one. */
  readonly id: string;
  readonly input: In;
  readonly status: 'waiting' | 'running' | 'failed';
  /** 0 until it starts, 1 for the first attempt, and one more for each retry of the `retry` option. */
  readonly attempt: number;
  /** The last value that its work has passed to `ctx.publish`. */
  readonly progress: unknown;
  /** The error, if `status` is `'failed'`. */
  readonly error: unknown;
}

/** One send, as the list stores it. It holds its own links, so that a flow that lists nothing allocates nothing. */
export interface ListedInput<Self> {
  previous: Self | undefined;
  next: Self | undefined;
  id?: string;
  /** The state that was last listed. */
  state?: InputState;
  getState(id: string): InputState;
}

const MAX_FAILED_COUNT = 1000;
const MAX_FAILED_COUNT_BEFORE_USE = 100;

/**
 * The unfinished and the failed sends of a flow, in the order of sending. A duplicate is linked, so that a stop
 * reaches it, but is not listed. `IntrusiveList` is not used, because another item class would slow down all its users.
 */
export class InputList<Input extends ListedInput<Input>> {
  /** Called when the result of `listStates` may have changed. */
  onChange: (() => void) | undefined = undefined;
  /** Whether the application has used the list, and so may act on any failed input. */
  isUsed = false;
  private last: Input | undefined = undefined;
  private readonly inputsById = new Map<string, Input>();
  private readonly failedInputs = new Set<Input>();
  /** Cleared by every change. */
  private states: readonly InputState[] | undefined = undefined;

  add(input: Input): void {
    input.previous = this.last;
    if (this.last !== undefined) this.last.next = input;
    this.last = input;
    this.markChanged();
  }

  remove(input: Input): void {
    const { previous, next } = input;
    if (previous !== undefined) previous.next = next;
    if (next !== undefined) next.previous = previous;
    else if (this.last === input) this.last = previous;
    input.previous = input.next = undefined;
    if (input.id !== undefined) this.releaseId(input);
    this.markChanged();
  }

  /** Replaces a failed input with that id. If an unfinished one has it, `input` is its duplicate. */
  setId(input: Input, id: string): void {
    const owner = this.inputsById.get(id);
    if (owner === input) return;
    if (owner !== undefined && this.hasFailed(owner)) this.remove(owner);
    if (input.id !== undefined) this.releaseId(input);
    input.id = id;
    this.inputsById.getOrInsert(id, input);
    this.markChanged();
  }

  /** Keeps `input` as failed, if the application can refer to it, and evicts the oldest one above the bound. */
  markFailed(input: Input): void {
    if (this.isUsed && input.id === undefined) this.setId(input, createUniqueId());
    if (!this.isListed(input)) return this.remove(input);
    this.failedInputs.add(input);
    if (this.failedInputs.size > (this.isUsed ? MAX_FAILED_COUNT : MAX_FAILED_COUNT_BEFORE_USE))
      this.remove(this.failedInputs.values().next().value!);
    this.markChanged();
  }

  markChanged(): void {
    if (this.states === undefined) return;
    this.states = undefined;
    this.onChange?.();
  }

  hasFailed(input: Input): boolean {
    return this.failedInputs.has(input);
  }

  find(id: string): Input | undefined {
    return this.inputsById.get(id);
  }

  toArray(): Input[] {
    const inputs: Input[] = [];
    for (let input = this.last; input !== undefined; input = input.previous) inputs.push(input);
    return inputs.reverse();
  }

  /** The array keeps its identity until something changes, and each state until its input changes. */
  listStates(): readonly InputState[] {
    if (this.states !== undefined) return this.states;
    const states: InputState[] = [];
    for (const input of this.toArray()) {
      if (input.id === undefined) this.setId(input, createUniqueId());
      if (this.isListed(input)) states.push((input.state = input.getState(input.id!)));
    }
    return (this.states = Object.freeze(states));
  }

  private isListed(input: Input): boolean {
    return input.id !== undefined && this.inputsById.get(input.id) === input;
  }

  private releaseId(input: Input): void {
    if (this.isListed(input)) this.inputsById.delete(input.id!);
    this.failedInputs.delete(input);
  }
}
