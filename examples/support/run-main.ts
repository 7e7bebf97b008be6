import { createInterruptSignal, type InterruptedError } from './interruption.ts';

export function getErrorMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause === undefined ? error.message : `${error.message}: ${getErrorMessage(error.cause)}`;
}

/**
 * Runs `main` with a signal that aborts on SIGINT or SIGTERM. `main` returns the number of failed records. The exit
 * code is 1 if there are any, 2 if `main` throws, and 128 plus the signal's number after an interruption.
 */
export async function runMain(main: (signal: AbortSignal) => Promise<number>): Promise<void> {
  const signal = createInterruptSignal();
  signal.addEventListener('abort', () => {
    console.error(`${getErrorMessage(signal.reason)}. Finishing the accepted work.`);
  });
  try {
    const failedCount = await main(signal);
    process.exitCode = signal.aborted ? (signal.reason as InterruptedError).exitCode : Math.sign(failedCount);
  } catch (error) {
    console.error(getErrorMessage(error));
    process.exitCode = 2;
  }
}
