import type { CallObserver } from './call.ts';

/** The stages of a chain before a given one, in one flow. While they have open calls, that stage may get more input. */
export class UpstreamStages {
  private openCallCount = 0;
  private idleListeners: Set<() => void> | undefined = undefined;

  get isIdle(): boolean {
    return this.openCallCount === 0;
  }

  retain(): void {
    this.openCallCount++;
  }

  release(): void {
    if (--this.openCallCount > 0) return;
    const listeners = this.idleListeners;
    this.idleListeners = undefined;
    listeners?.forEach((listener) => listener());
  }

  /** Calls `listener` once, when the last open call has ended. */
  addIdleListener(listener: () => void): void {
    (this.idleListeners ??= new Set()).add(listener);
  }
}

/** The nearest stages that are still working, before the stage that `start` observes or is inside of. */
export function findBusyUpstream(start: CallObserver): UpstreamStages | undefined {
  let observer: (CallObserver & { readonly upstream?: UpstreamStages }) | undefined = start;
  while (observer !== undefined && observer.upstream?.isIdle !== false)
    observer = observer.environment.parentObserver;
  return observer?.upstream;
}
