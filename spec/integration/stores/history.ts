import { expect } from 'vitest';
import { MAX_UNSAVED } from '../../../lib/checkpoint/checkpoint-writer.ts';
import {
  CONCURRENCY,
  PARTITION_COUNT,
  PARTITIONS_PER_PAGE,
  runJob,
  type Entry,
  type JobName,
} from './jobs.ts';

/** The active runs, the finished but unwritten runs, and for `streamed` the outputs in the fork's eight slots. */
const MAX_REPEATED = CONCURRENCY + MAX_UNSAVED + 8;

const getOutputs = (entries: Entry[]) =>
  new Set(entries.flatMap((entry) => (entry.type === 'output' ? entry.text : [])));
const getRuns = (entries: Entry[]) => entries.filter((entry) => entry.type === 'ran');

const uninterruptedOutputs = new Map<JobName, Set<string>>();

/** The logs of all the processes that ran one job. */
export class History {
  readonly processLogs: Entry[][] = [];

  private constructor(
    private readonly name: JobName,
    private readonly expected: Set<string>,
  ) {}

  static async create(name: JobName) {
    if (!uninterruptedOutputs.has(name)) {
      const entries: Entry[] = [];
      await runJob(name, { store: undefined, log: (entry) => entries.push(entry), firstPage: 0 });
      expect(entries.at(-1)).toEqual({ type: 'completed' });
      expect(getRuns(entries)).toHaveLength(PARTITION_COUNT);
      uninterruptedOutputs.set(name, getOutputs(entries));
    }
    return new History(name, uninterruptedOutputs.get(name)!);
  }

  /** The first page that no process has logged as accepted. */
  get nextPage() {
    return (this.processLogs.flat().findLast((entry) => entry.type === 'accepted')?.page ?? -1) + 1;
  }

  get hasAllOutputs() {
    return getOutputs(this.processLogs.flat()).size >= this.expected.size;
  }

  /** Parses and appends the log of one process. A kill can truncate its last line. */
  addLog(text: string) {
    const processLog = text
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line) as Entry);
    this.processLogs.push(processLog);
    return processLog;
  }

  assertConsistent() {
    const entries = this.processLogs.flat();
    expect(getOutputs(entries)).toEqual(this.expected);
    if (this.name === 'ordered') expect([...getOutputs(entries)]).toEqual([...this.expected]);
    // A live page that was stored just before a kill is sent again, as a new arrival.
    const resentCount = this.name === 'live' ? PARTITIONS_PER_PAGE * this.processLogs.length : 0;

    const ids = new Map<number, string>();
    for (const processLog of this.processLogs) {
      const runs = getRuns(processLog);
      const repeatedCount = runs.filter(({ first }) => ids.has(first)).length;
      // Ordered output also repeats the finished runs in the reorder buffer.
      if (this.name !== 'ordered') expect(repeatedCount).toBeLessThanOrEqual(MAX_REPEATED + resentCount);
      for (const { first, id } of runs) {
        if (this.name !== 'live') expect(id).toBe(ids.get(first) ?? id);
        ids.set(first, id);
      }
    }

    if (this.name !== 'aggregate' && this.name !== 'graph') return;
    const afterFirstRun = entries.slice(entries.findIndex(({ type }) => type === 'ran'));
    expect(afterFirstRun).not.toContainEqual({ type: 'initialized' });
  }
}
