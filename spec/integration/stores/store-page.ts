// Runs in a page, where a test drives it.
import { indexedDbStore } from 'rx-activity/indexeddb';
import { runJob, type Entry, type JobName } from './jobs.ts';

export { CheckpointError } from 'rx-activity/checkpoint';
export { deleteDB, openDB } from 'idb';
export { indexedDbStore };

/** Resolves when the job has ended, or requests a reload after `runCount` runs. It continues until the reload. */
export function runUntilReload(name: JobName, database: string, firstPage: number, runCount: number) {
  let entryCount = 0;
  return new Promise<void>((resolve) => {
    function log(entry: Entry) {
      sessionStorage.setItem(String(entryCount++), `${JSON.stringify(entry)}\n`);
      if (entry.type !== 'ran' || --runCount !== 0) return;
      resolve();
      setTimeout(() => location.reload());
    }
    void runJob(name, { store: indexedDbStore(database), log, firstPage }).then(resolve);
  });
}

export function takeLog() {
  const log = Array.from({ length: sessionStorage.length }, (_, n) => sessionStorage.getItem(String(n))).join(
    '',
  );
  sessionStorage.clear();
  return log;
}
