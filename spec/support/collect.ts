import { lastValueFrom, toArray, type Observable } from 'rxjs';

export interface RecordedNotifications<T> {
  readonly values: T[];
  state: 'open' | 'completed' | 'errored';
  error?: unknown;
  unsubscribe(): void;
}

/** Subscribes to `source`, and records its notifications. */
export function recordNotifications<T>(source: Observable<T>): RecordedNotifications<T> {
  const recorded: RecordedNotifications<T> = {
    values: [],
    state: 'open',
    unsubscribe: () => subscription.unsubscribe(),
  };
  const subscription = source.subscribe({
    next: (value) => recorded.values.push(value),
    error: (error: unknown) => Object.assign(recorded, { state: 'errored', error }),
    complete: () => (recorded.state = 'completed'),
  });
  return recorded;
}

/** Resolves with all values of `source` when it completes. */
export function collectValues<T>(source: Observable<T>): Promise<T[]> {
  return lastValueFrom(source.pipe(toArray()));
}

/** Returns the value that `source` emits synchronously on subscription, such as a monitor's current stats. */
export function getCurrentValue<T>(source: Observable<T>): T | undefined {
  const recorded = recordNotifications(source);
  recorded.unsubscribe();
  return recorded.values[0];
}
