import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { fork } from 'rx-activity';
import { durable, memoryStore, type CheckpointStore } from 'rx-activity/checkpoint';
import { concat, defer, EMPTY, from, identity, lastValueFrom, tap, type Observable } from 'rxjs';
import type { Job } from './jobs.ts';

/** The runs of user code in the order in which they finished, and the outputs. */
export interface JobLog {
  readonly runs: string[];
  readonly outputs: unknown[];
}

/** One write to the store, and how far the job had come when it was made. */
export interface Write {
  /** `null` deletes a record. */
  readonly changes: Record<string, string | null>;
  readonly inputCount: number;
  readonly runCount: number;
  readonly outputCount: number;
}

/** An uninterrupted run of one job, and how the same build resumed it after each write but the last. */
export interface Capture {
  readonly log: JobLog;
  readonly writes: Write[];
  readonly resumeLogs: JobLog[];
}

/** More turns of the event loop than any job needs to become idle. */
const IDLE_TURN_COUNT = 50;

async function waitTurns(turnCount: number): Promise<void> {
  for (let turn = 0; turn < turnCount; turn++) await yieldToEventLoop();
}

/** A live source resends the inputs that were not stored. A graph stores an input only when it starts on it. */
function countStoredInputs(writes: readonly Write[]): number {
  const head = writes.findLast(({ changes }) => '/head' in changes)?.changes['/head'];
  const arrivalCount = Number(head?.match(/"arrivals":(\d+)/)?.[1] ?? Infinity);
  return Math.min(writes.at(-1)?.inputCount ?? 0, arrivalCount);
}

/** Runs `job` to its end, as the process that starts after a crash that followed `earlierWrites`. */
export async function runJob(job: Job, earlierWrites: readonly Write[] = []) {
  const backingStore = memoryStore();
  const loader = await backingStore.open('job');
  for (const { changes } of earlierWrites)
    await loader.write(new Map(Object.entries(changes).map(([name, text]) => [name, text ?? undefined])));

  const log: JobLog = { runs: [], outputs: [] };
  const writes: Write[] = [];
  let inputCount = job.source === 'live' ? countStoredInputs(earlierWrites) : 0;
  const store: CheckpointStore = {
    async open(key) {
      const session = await backingStore.open(key);
      return {
        ...session,
        write(changes) {
          writes.push({
            changes: Object.fromEntries(Array.from(changes, ([name, text]) => [name, text ?? null])),
            inputCount,
            runCount: log.runs.length,
            outputCount: log.outputs.length,
          });
          return session.write(changes);
        },
      };
    },
  };
  const operator = job.createOperator({
    checkpoint: durable({ store, key: 'job', source: job.source }),
    async work(label, ctx, turnCount = 1) {
      await waitTurns(turnCount);
      log.runs.push(ctx === undefined ? label : `${label} @${ctx.provenance.id}`);
    },
  });
  const hasLateInput = job.lateInput !== undefined && inputCount <= job.inputs.length;
  const lateInput$ = hasLateInput ? defer(() => waitTurns(IDLE_TURN_COUNT).then(() => job.lateInput)) : EMPTY;
  const input$ = concat(from(job.inputs.slice(inputCount)), lateInput$).pipe(tap(() => inputCount++));
  // A live job needs a node to acknowledge its outputs. Without one, a replayed job of format 2 retains them.
  const sink = job.source === 'live' ? fork((output: unknown) => output) : identity;
  await lastValueFrom(
    (input$ as Observable<never>).pipe(
      operator,
      sink,
      tap((output) => log.outputs.push(output)),
    ),
    { defaultValue: undefined },
  );
  return { log, writes, remainingRecords: (await backingStore.open('job')).records };
}
