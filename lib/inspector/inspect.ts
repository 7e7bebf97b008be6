import { isObservable, merge } from 'rxjs';
import type { Monitor } from '../flow/monitor.ts';
import { validateOptions, validateValue } from '../options/validate-options.ts';
import {
  createIntegerValidator,
  createValidator,
  isObject,
  nonEmptyStringValidator,
} from '../options/validators.ts';
import { toChromeTrace } from './chrome-trace.ts';
import { Recording } from './recording/recording.ts';
import { renderPage } from './report/page.ts';
import type { Snapshot } from './snapshot.ts';

export interface InspectOptions {
  /** The number of recent runs in the timeline and the trace. Totals include all runs. Default 100,000. */
  readonly maxRuns?: number | undefined;
}

export interface ReportOptions {
  readonly title?: string | undefined;
}

/** Its members may be destructured, and called while the flow runs. */
export interface Inspector {
  /** A self-contained HTML page. */
  readonly toHtml: (options?: ReportOptions) => string;
  /** JSON in the Trace Event Format, which Perfetto opens. */
  readonly toChromeTrace: () => string;
  readonly snapshot: () => Snapshot;
  /** Unsubscribes from the monitors, and keeps the recorded data. */
  readonly stop: () => void;
}

type EventSource = Pick<Monitor, 'events$'>;

/**
 * Records the subsequent events of one or more monitors, in bounded memory.
 *
 * @example
 * const monitor = createMonitor();
 * const inspector = inspect(monitor);
 * await lastValueFrom(files$.pipe(fork(upload, { name: 'upload', monitor })));
 * await writeFile('report.html', inspector.toHtml());
 */
export function inspect(
  monitors: EventSource | readonly EventSource[],
  options: InspectOptions = {},
): Inspector {
  const monitorValidator = createValidator(
    'a monitor from createMonitor(), or an array of them',
    (value) => isObject(value) && isObservable(value.events$),
  );
  const sources = [...new Set([monitors].flat())];
  for (const monitor of sources) validateValue('inspect', 'the first argument', monitor, monitorValidator);
  validateOptions('inspect', options, { maxRuns: createIntegerValidator(1) });

  const recording = new Recording(options.maxRuns ?? 100_000);
  const subscription = merge(...sources.map(({ events$ }) => events$)).subscribe((event) =>
    recording.add(event),
  );
  const snapshot = (): Snapshot => {
    if (!subscription.closed) recording.advanceToNow();
    return recording.createSnapshot();
  };
  return {
    toHtml: (reportOptions = {}) => {
      validateOptions('toHtml', reportOptions, { title: nonEmptyStringValidator });
      return renderPage(snapshot(), reportOptions.title ?? 'Flow report');
    },
    toChromeTrace: () => toChromeTrace(snapshot()),
    snapshot,
    stop: () => subscription.unsubscribe(),
  };
}
