// Scopes and nodes are nested randomly around one step. The input of every level is an array of ids.
import * as fc from 'fast-check';
import { batch, fork, parallel, transaction, tryCatch, type Context, type Node } from 'rx-activity';
import {
  arbitraries,
  checkFlow,
  happenedBy,
  lawOf,
  laws,
  succeeded,
  type Builder,
  type Item,
  type Law,
  type Moment,
  type Run,
  type Trace,
} from 'rx-activity/testing';
import { firstValueFrom, isObservable } from 'rxjs';
import { describe, it } from 'vitest';
import { createPositiveIntegerArbitrary } from './policies.ts';
import { EVERY_BODY, faultSettings, sampling, type AnyBody } from './settings.ts';

/** These laws describe steps that are waited for. A generated step can outlast the default, and be abandoned. */
const abortTimeoutMs = Infinity;

interface Level {
  kind: 'fork' | 'parallel' | 'tryCatch' | 'batch' | 'transaction' | 'send';
  size: number;
  /** For a fork or a parallel: whether it has an `onError`. */
  hasOnError: boolean;
}

/** Generates a level. Repeating a kind in `kinds` increases its weight. */
const createLevelArbitrary = (...kinds: Level['kind'][]) =>
  fc.record({
    kind: fc.constantFrom(...kinds),
    size: createPositiveIntegerArbitrary(3),
    hasOnError: fc.boolean(),
  });

/** Outermost first. A `send` level is a step, not a node, so it cannot be the outermost. */
const nestings = fc
  .tuple(
    createLevelArbitrary('tryCatch', 'tryCatch', 'fork', 'parallel', 'batch', 'transaction'),
    fc.array(
      createLevelArbitrary(
        'fork',
        'fork',
        'tryCatch',
        'tryCatch',
        'parallel',
        'batch',
        'transaction',
        'send',
      ),
      {
        maxLength: 4,
        size: 'max',
      },
    ),
  )
  .map(([outermost, inner]): Level[] => [outermost, ...inner]);

interface Transaction {
  depth: number;
  id: number;
}

type AnyNode = Node<number[], unknown, unknown>;

const build: Builder<number[], Level[], AnyBody> = (work, kit) => {
  let transactionCount = 0;
  const awaitHook = (name: string) => {
    const result = kit.hook(name)();
    return isObservable(result) ? firstValueFrom(result, { defaultValue: undefined }) : result;
  };
  const createDatabase = (depth: number) => ({
    async transaction(body: (handle: Transaction) => Promise<unknown>) {
      const handle = { depth, id: transactionCount++ };
      await awaitHook('database');
      try {
        await body(handle);
      } finally {
        kit.note('transaction closed', handle);
        await awaitHook('database');
      }
      kit.note('transaction committed', handle);
    },
  });
  const wrap = (body: AnyNode, { kind, size, hasOnError }: Level, depth: number): unknown => {
    const handler = (error: unknown, input: number[], ctx: Context) => {
      kit.note(`caught at ${depth}`, error);
      return work.named(`handler ${depth}`)(input, ctx);
    };
    const onError = hasOnError ? handler : undefined;
    switch (kind) {
      case 'fork':
        return fork(body, { maxParallelTasks: size, onError, abortTimeoutMs });
      case 'parallel':
        return parallel(body, {
          chunkSize: 2,
          maxConcurrency: size,
          output: 'each',
          onError,
          abortTimeoutMs,
        });
      case 'tryCatch':
        return tryCatch(body, handler);
      case 'transaction':
        return transaction(createDatabase(depth), body);
      case 'batch':
        return batch((ids: number[]) => ids.map((id) => [id]), body, {
          maxOpen: size,
          abortTimeoutMs,
          commit: (_records, _outputs, ids) => work.named(`commit ${depth}`)(ids),
          rollback: (_records, _reason, ids) => kit.note(`rollback ${depth}`, ids),
        });
      case 'send': {
        const target =
          kit.given[depth + 1] === undefined || kit.given[depth + 1]!.kind === 'send'
            ? wrapInNode(body)
            : body;
        return work
          .named(`sender ${depth}`)
          .wrap(async (ids: number[], ctx) => void (await ctx.send(target, ids)));
      }
    }
  };
  return kit.given.reduceRight<unknown>(
    (body, one, depth) => wrap(body as AnyNode, one, depth),
    work,
  ) as AnyNode;
};

/** Wraps `step` in a node that has the same behavior. */
const wrapInNode = (step: AnyNode): AnyNode =>
  tryCatch(step, (error) => {
    throw error;
  });

const getDepth = ({ step }: Run, levels: Level[]) =>
  step === 'work' ? levels.length : Number(step.split(' ')[1]);

interface Route {
  to: 'handler' | 'batch' | 'outside';
  depth: number;
  /** Whether the error fails a `parallel`, which aborts the other partitions and discards their errors. */
  aborts: boolean;
}

/** The model: returns the route of an error that the leaf, a handler or a sender at depth `from` throws. */
function getErrorRoute(
  levels: Level[],
  from: number,
  inBackground: boolean,
): Route & { inBackground: boolean } {
  let aborts = false;
  for (let depth = from - 1; depth >= 0; depth--) {
    const { kind, hasOnError } = levels[depth]!;
    const isHandledByNode = hasOnError && !inBackground && (kind === 'fork' || kind === 'parallel');
    if (kind === 'fork') inBackground = true;
    if (kind === 'tryCatch' || isHandledByNode) return { to: 'handler', depth, aborts, inBackground };
    if (kind === 'batch') return { to: 'batch', depth, aborts, inBackground };
    if (kind === 'parallel' && !inBackground) aborts = true;
  }
  return { to: 'outside', depth: -1, aborts, inBackground };
}

/**
 * Maps each run that threw a generated error to its route. A handler's error continues the route of its
 * cause.
 */
function getErrorRoutes({ runs, notes }: Trace, levels: Level[]): Map<Run, Route> {
  const routes = new Map<Run, Route & { inBackground: boolean }>();
  const findThrowingRun = (error: unknown) =>
    runs
      .filter((run) => run.outcome === 'failed' && run.error === error)
      .sort((a, b) => a.ended!.tick - b.ended!.tick)[0];
  for (const run of runs) {
    if (run.outcome !== 'failed' || run.aborted || findThrowingRun(run.error) !== run) continue;
    if (!(run.error instanceof Error && run.error.name === 'WorkError')) continue;
    const depth = getDepth(run, levels);
    if (run.step.startsWith('commit'))
      routes.set(run, { to: 'batch', depth, aborts: false, inBackground: false });
    else {
      const caught =
        run.step.startsWith('handler') &&
        notes.findLast((note) => note.label === `caught at ${depth}` && note.tick < run.started.tick);
      const cause = caught ? routes.get(findThrowingRun(caught.data)!) : undefined;
      const route = getErrorRoute(levels, depth, cause?.inBackground ?? false);
      const failsOwnParallel = caught !== false && levels[depth]!.kind === 'parallel';
      routes.set(run, { ...route, aborts: route.aborts || failsOwnParallel });
    }
  }
  return routes;
}

const isInterrupted = ({ end, arrivals }: Trace) =>
  end?.how === 'stopped' || arrivals.some(({ cancelled }) => cancelled);

const createInnermostHandlerLaw = (levels: Level[]) =>
  lawOf('each error reaches one handler, the innermost', function* (trace) {
    const routes = getErrorRoutes(trace, levels);
    const catches = trace.notes.filter(({ label }) => label.startsWith('caught'));
    for (const [run, { to, depth }] of routes) {
      const observed = catches.filter(({ data }) => data === run.error).map(({ label }) => label);
      const expected = to === 'handler' ? [`caught at ${depth}`] : [];
      const others = [...routes].filter(([other]) => other !== run);
      const mayBeAborted =
        isInterrupted(trace) || others.some(([, other]) => other.aborts || other.to === 'batch');
      if (observed.length === 0 && mayBeAborted) continue;
      if (String(observed) !== String(expected))
        yield `${String(run.error)} was [${String(observed)}], not [${String(expected)}]`;
      const isRejected = trace.arrivals.some(({ send }) =>
        [send?.error, send?.resultError].includes(run.error),
      );
      if (to !== 'handler' && trace.end?.how === 'completed' && !isRejected)
        yield `${String(run.error)} was not reported`;
    }
    for (const { data } of catches) {
      if (!trace.runs.some((run) => run.error === data && (data as Error).name === 'WorkError'))
        yield `a handler got ${String(data)}`;
    }
  });

const hasCommonItem = (one: Item[], other: Item[]) => one.some((item) => other.includes(item));

const createCommitLaw = (levels: Level[]) =>
  lawOf('a batch commits once, after its last branch, and never after a failure', function* (trace) {
    const routes = [...getErrorRoutes(trace, levels)];
    const all = trace.runs.filter(({ step, items }) => step.startsWith('commit') && items.length > 0);
    for (const commit of all) {
      const depth = getDepth(commit, levels);
      const name = `the batch ${String(commit.input)} at ${depth}`;
      if (happenedBy(trace.end, commit.started)) yield `${name} committed after the end`;
      const inside = trace.runs.filter(
        (run) => hasCommonItem(run.items, commit.items) && getDepth(run, levels) > depth,
      );
      const unfinishedRun = inside.find(({ ended }) => !happenedBy(ended, commit.started));
      if (unfinishedRun) yield `${name} committed before ${unfinishedRun.step} had ended`;
      if (
        routes.length === 0 &&
        commit.items.some(({ runs }) => !runs.some(succeeded)) &&
        !isInterrupted(trace)
      ) {
        yield `${name} committed with a record that was not done`;
      }
      const siblings = all.filter(
        (other) => other.step === commit.step && other.started.tick < commit.started.tick,
      );
      if (siblings.some(({ items }) => hasCommonItem(items, commit.items))) yield `${name} committed twice`;
      if (siblings.some((other) => !succeeded(other) || !happenedBy(other.ended, commit.started))) {
        yield `${name} did not wait for the commit before it to succeed`;
      }
      if (depth === 0 && siblings.some(({ items }) => items[0]!.index > commit.items[0]!.index))
        yield `${name} committed late`;
      const fatal = routes.find(
        ([run, route]) =>
          route.to === 'batch' &&
          route.depth === depth &&
          run !== commit &&
          !isInterrupted(trace) &&
          (hasCommonItem(run.items, commit.items) ||
            (depth === 0 && run.items[0]!.index < commit.items[0]!.index)),
      );
      if (fatal) yield `${name} committed after ${String(fatal[0].error)}`;
    }
    if (levels[0]!.kind !== 'batch') return;
    for (const { items, input } of trace.arrivals.filter((arrival) =>
      arrival.items.some(({ runs }) => runs.length > 0),
    )) {
      const committed = all.filter(
        (run) => run.step === 'commit 0' && run.items[0] === items[0] && succeeded(run),
      );
      const rolledBack = trace.notes.filter(({ label, data }) => label === 'rollback 0' && data === input);
      if (committed.length + rolledBack.length !== 1)
        yield `the batch ${String(input)} had ${committed.length} commits and ${rolledBack.length} rollbacks`;
    }
  });

const createTransactionLaw = (levels: Level[]) =>
  lawOf('a transaction holds its body, and no branch', function* (trace) {
    const nearest = levels.findLastIndex(({ kind }) => kind === 'transaction' || kind === 'fork');
    const depth = levels[nearest]?.kind === 'transaction' ? nearest : undefined;
    const findNote = (label: string, handle: unknown): Moment | undefined =>
      trace.notes.find((note) => note.label === `transaction ${label}` && note.data === handle);
    for (const run of trace.runs.filter(({ step }) => step === 'work')) {
      const handle = run.ctx!.transaction as Transaction | undefined;
      if (handle?.depth !== depth)
        yield `work(${String(run.input)}) has the transaction of level ${handle?.depth}`;
      if (handle === undefined) continue;
      if (!run.aborted && happenedBy(findNote('closed', handle), run.ended!))
        yield `work(${String(run.input)}) outlived its transaction`;
      const isHandled = trace.runs.some(
        ({ step, items }) => step.startsWith('handler') && hasCommonItem(items, run.items),
      );
      const output = run.items[0]?.outputs[0];
      if (output && !isHandled && !happenedBy(findNote('committed', handle), output))
        yield `${String(run.input)} was emitted before its commit`;
    }
  });

const createLaws = (levels: Level[]): Law[] => [
  createInnermostHandlerLaw(levels),
  createCommitLaw(levels),
  createTransactionLaw(levels),
  laws.isolation(),
  // A database operation or a commit that has started cannot be aborted.
  laws.quietEnd({ except: ['database', ...levels.map((_, depth) => `commit ${depth}`)] }),
];

const nested = { input: arbitraries.pages(3), maxInputs: 4, given: nestings, laws: createLaws };

describe('nested scopes and nodes', () => {
  it('run each record once and emit its result, when nothing fails', () =>
    checkFlow(build, {
      ...nested,
      ...faultSettings,
      ...{ failures: false, cancellations: false },
      // A `send` level does not emit the results of its target.
      laws: (levels) => [
        ...createLaws(levels),
        laws.conservation({ outputs: levels.every(({ kind }) => kind !== 'send') }),
      ],
    }));

  it('satisfy the laws of error routing, commits and transactions', () =>
    checkFlow(build, {
      ...nested,
      ...sampling,
      bodies: EVERY_BODY,
      feeds: ['push', 'pull', 'send'],
      failures: true,
    }));

  it('satisfy those laws under stops, cancellations and feedback', () =>
    checkFlow(build, { ...nested, ...faultSettings }));
});
