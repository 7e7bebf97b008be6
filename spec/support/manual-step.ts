import type { Context } from 'rx-activity';
import { chai } from 'vitest';
import { flushTasks, createDeferred, type Deferred } from './async.ts';

interface ManualRun<In, Ctx> {
  readonly input: In;
  readonly ctx: Ctx;
  readonly end: Deferred<In>;
}

/** A step whose runs ignore their signal and are settled by the test. A run's result is its input. */
export class ManualStep<In = number, Ctx = Context> {
  /** The inputs of all runs so far, in the order of their start. */
  readonly started: In[] = [];
  /** The maximum number of concurrent runs so far. */
  peak = 0;
  private readonly runs: ManualRun<In, Ctx>[] = [];
  private readonly activeRuns = new Set<ManualRun<In, Ctx>>();

  readonly step = (input: In, ctx: Ctx): Promise<In> => {
    const run = { input, ctx, end: createDeferred<In>() };
    this.started.push(input);
    this.runs.push(run);
    this.peak = Math.max(this.peak, this.activeRuns.add(run).size);
    return run.end.promise;
  };

  get running(): In[] {
    return [...this.activeRuns].map(({ input }) => input);
  }

  /** The `ctx` of the latest run for `input`. */
  ctx(input: In): Ctx {
    return findRun(this.runs.toReversed(), input).ctx;
  }

  /** Resolves the runs for `inputs`, and flushes pending tasks after each. */
  async finish(...inputs: In[]): Promise<void> {
    for (const input of inputs) await this.settleRun(input, (run) => run.end.resolve(run.input));
  }

  fail(input: In, error: unknown): Promise<void> {
    return this.settleRun(input, (run) => run.end.reject(error));
  }

  /** Resolves runs, oldest first, until no more start. */
  async finishAll(): Promise<void> {
    await flushTasks();
    while (this.activeRuns.size > 0) await this.finish(...this.running);
  }

  private async settleRun(input: In, settle: (run: ManualRun<In, Ctx>) => void): Promise<void> {
    await flushTasks();
    const run = findRun([...this.activeRuns], input);
    this.activeRuns.delete(run);
    settle(run);
    await flushTasks();
  }
}

function findRun<Run extends { readonly input: unknown }>(runs: Run[], input: unknown): Run {
  const run = runs.find((candidate) => chai.util.eql(candidate.input, input));
  if (run === undefined) throw new Error(`ManualStep has no matching run for input ${JSON.stringify(input)}`);
  return run;
}
