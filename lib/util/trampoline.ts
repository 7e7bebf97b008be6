import { RingBuffer } from './ring-buffer.ts';

const enum TrampolineState {
  Idle,
  Running,
  RerunRequested,
}

/**
 * Repeats `step` while it returns true. A `run` from inside `step` only requests one more pass, so synchronous
 * completions do not deepen the stack.
 */
export class Trampoline {
  private state = TrampolineState.Idle;

  constructor(private readonly step: () => boolean) {}

  get isRunning(): boolean {
    return this.state !== TrampolineState.Idle;
  }

  run(): void {
    if (this.isRunning) return void (this.state = TrampolineState.RerunRequested);
    try {
      do {
        this.state = TrampolineState.Running;
        while (this.step());
      } while ((this.state as TrampolineState) === TrampolineState.RerunRequested);
    } finally {
      this.state = TrampolineState.Idle;
    }
  }
}

/** Returns a function that passes messages to `handle` in order. One that `handle` itself sends waits until it returns. */
export function createMailbox<T>(handle: (message: T) => void): (message: T) => void {
  const messages = new RingBuffer<T>();
  const trampoline = new Trampoline(() => {
    if (messages.size > 0) handle(messages.shift());
    return messages.size > 0;
  });
  return (message) => {
    messages.push(message);
    trampoline.run();
  };
}
