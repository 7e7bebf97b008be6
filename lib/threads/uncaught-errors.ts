// Runs in a worker thread. Attributes each uncaught error to the run that scheduled the callback or made the promise.
import { AsyncLocalStorage } from 'node:async_hooks';
import { parentPort } from 'node:worker_threads';
import type { Provenance } from '../core/provenance.ts';
import { createFailure, type LateFailure } from './messages.ts';

/** The run that the current async context belongs to. Empty in callbacks that the module set up as it loaded. */
const provenanceStorage = new AsyncLocalStorage<Provenance>();

let activeProvenance: Provenance | undefined;

/** Calls `task` as the thread's active run, which it remains until {@link endRun}. */
export function startRun<Result>(provenance: Provenance, task: () => Result): Result {
  activeProvenance = provenance;
  return provenanceStorage.run(provenance, task);
}

export function endRun(): void {
  activeProvenance = undefined;
}

/** Keeps the callbacks of a run that has ended from terminating the thread, which may be executing another run. */
export function isolateEndedRuns(): void {
  process.on('uncaughtException', (error) => {
    // The module has a listener of its own.
    if (process.listenerCount('uncaughtException') > 1) return;
    const failure = createFailure(error);
    const provenance = getEndedRunProvenance();
    // Throwing here terminates the thread. Node's own serialization would lose the message of a DOMException.
    // eslint-disable-next-line @typescript-eslint/only-throw-error -- the pool deserializes it
    if (provenance === undefined) throw failure;
    parentPort!.postMessage({ ...failure, provenance } satisfies LateFailure);
  });

  const exitThread = process.exit.bind(process);
  process.exit = (code): never => {
    if (getEndedRunProvenance() === undefined) return exitThread(code);
    throw new Error(`process.exit(${code ?? ''}) was called after the run ended`);
  };
}

function getEndedRunProvenance(): Provenance | undefined {
  const provenance = provenanceStorage.getStore();
  return provenance === activeProvenance ? undefined : provenance;
}
