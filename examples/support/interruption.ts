import { constants } from 'node:os';

/** Under `npm start`, one Ctrl-C can be delivered twice: by the terminal, and forwarded by npm. */
const DUPLICATE_SIGNAL_WINDOW_MS = 1000;

export class InterruptedError extends Error {
  readonly exitCode: number;

  constructor(signal: NodeJS.Signals) {
    super(`Interrupted by ${signal}`);
    this.exitCode = 128 + constants.signals[signal];
  }
}

/** Aborts on the first SIGINT or SIGTERM. A later signal exits the process immediately. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  let firstSignalTime: number | undefined;
  function interrupt(signal: NodeJS.Signals): void {
    const reason = new InterruptedError(signal);
    firstSignalTime ??= performance.now();
    if (performance.now() - firstSignalTime > DUPLICATE_SIGNAL_WINDOW_MS) process.exit(reason.exitCode);
    controller.abort(reason);
  }
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return controller.signal;
}
