/**
 * Counts the orphans of one run. An orphan is an aborted step that is still executing after its run was
 * reported as ended. It is abandoned once it has exceeded `abortTimeoutMs`.
 */
export class OrphanCounter {
  private orphanCount = 0;
  private abandonedCount = 0;
  private readonly listeners = new Set<() => boolean>();

  get isEmpty(): boolean {
    return this.orphanCount === 0;
  }

  get hasAbandoned(): boolean {
    return this.abandonedCount > 0;
  }

  /** Calls `listener` after each change, until it returns true. */
  watchUntil(listener: () => boolean): void {
    this.listeners.add(listener);
  }

  add(change: 1 | -1, isAbandoned: boolean): void {
    this.orphanCount += change;
    if (isAbandoned) this.abandonedCount += change;
  }

  notifyListeners(): void {
    for (const listener of this.listeners) if (listener()) this.listeners.delete(listener);
  }
}

interface OrphanHost {
  orphans: OrphanCounter | undefined;
  readonly parentRun: OrphanHost | undefined;
}

/** The counter of `run`, if it has any orphan now. */
export function findOrphans({ orphans }: OrphanHost): OrphanCounter | undefined {
  return orphans?.isEmpty === false ? orphans : undefined;
}

/** Counts `run` as an orphan of itself and of each run that it is the body of. Returns the function that undoes it. */
export function markAsOrphan(run: OrphanHost, isAbandoned: boolean): () => void {
  const counters: OrphanCounter[] = [];
  for (let host: OrphanHost | undefined = run; host; host = host.parentRun)
    counters.push((host.orphans ??= new OrphanCounter()));
  const update = (change: 1 | -1): void => {
    for (const counter of counters) counter.add(change, isAbandoned);
    for (const counter of counters) counter.notifyListeners();
  };
  update(1);
  return () => update(-1);
}

/** Calls `onDone` when the last orphan of `counter` has ended, or when one is abandoned. */
export function waitForOrphans(counter: OrphanCounter, onDone: () => void): void {
  if (counter.hasAbandoned) return onDone();
  let isDone = false;
  counter.watchUntil(() => {
    if (isDone || !(counter.isEmpty || counter.hasAbandoned)) return isDone;
    isDone = true;
    onDone();
    return true;
  });
}
