import { fork } from 'rx-activity';
import { finalize, Observable, of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  captureConsoleErrors,
  throwValue,
} from '../support/index.ts';

const testError = new Error('boom');
const throwTestError = () => throwValue(testError);

describe('a teardown that throws', () => {
  it.each(['complete', 'unsubscribe'])(
    'in the source is logged, and the flow ends on %s',
    async (termination) => {
      const consoleErrors = captureConsoleErrors();
      const manualStep = new ManualStep();
      const source = new Subject<number>();
      const recorded = recordNotifications(
        source.pipe(finalize(throwTestError), fork(manualStep.step, { maxParallelTasks: 1 })),
      );
      source.next(1);
      source.next(2);
      await flushTasks();
      if (termination === 'complete') source.complete();
      else recorded.unsubscribe();
      await manualStep.finishAll();
      expect([manualStep.started, recorded.state]).toEqual(
        termination === 'complete' ? [[1, 2], 'completed'] : [[1], 'open'],
      );
      expect(consoleErrors).toHaveLength(1);
    },
  );

  it.each(['synchronously', 'asynchronously'])(
    'in a body that completes %s is logged, and does not fail the run',
    async (timing) => {
      const consoleErrors = captureConsoleErrors();
      const body$ = new Observable<string>((subscriber) => {
        const finish = () => (subscriber.next('done'), subscriber.complete());
        if (timing === 'synchronously') finish();
        else queueMicrotask(finish);
        return throwTestError;
      });
      expect(await collectValues(of(1).pipe(fork(() => body$)))).toEqual(['done']);
      expect(consoleErrors).toHaveLength(1);
    },
  );
});
