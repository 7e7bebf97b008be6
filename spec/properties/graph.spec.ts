import * as fc from 'fast-check';
import { createMonitor, pull, start } from 'rx-activity';
import {
  activity,
  fromJSON,
  only,
  outputPin,
  registryOf,
  type ActionContext,
  toJSON,
  type ContainerBuilder,
  type Graph,
  type StrandedTokensError,
  type Token,
} from 'rx-activity/graph';
import { checkFlow, laws } from 'rx-activity/testing';
import { from, map, pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { getProblems } from '../graph/scenarios/graph-recorder.ts';
import { collectValues, recordNotifications, getCurrentValue, flushTasks } from '../support/index.ts';
import {
  createBatchArbitrary,
  Int,
  scheduleArbitrary,
  waitUntilSettled,
  createShapeArbitraries,
  GraphGenerator,
} from './graph-generator.ts';
import { sampling } from './settings.ts';

const settings = { seed: sampling.seed, numRuns: Math.ceil(sampling.runs / 2) };
const sortNumbers = (values: unknown[]) => (values as number[]).toSorted((a, b) => a - b);
const createBatches = (pages: number[][]) => pages.map((page) => page.map(Int.of));
const runGraph = (graph: Graph<number>, pages: number[][], createSource: typeof from | typeof pull = from) =>
  waitUntilSettled(collectValues((createSource as typeof pull)(createBatches(pages)).pipe(graph, only(Int))));

describe('a generated graph', () => {
  it('emits every token or traces and logs it as stranded, and finalizes each invocation once', () =>
    fc.assert(
      fc.property(
        createShapeArbitraries(true).any,
        createBatchArbitrary(5),
        scheduleArbitrary,
        fc.boolean(),
        async (shape, pages, schedule, isPulled) => {
          const monitor = createMonitor();
          const events = recordNotifications(monitor.events$).values;
          const generator = new GraphGenerator(schedule);
          const logged: Token[] = [];
          const errorLog = (error: unknown) => logged.push(...(error as StrandedTokensError).tokens);
          const graph = generator.createGraph((scope, end) => generator.addShape(scope, shape, end), {
            monitor,
            errorLog,
          });
          const outputs = await runGraph(graph, pages, isPulled ? pull : from);

          const stranded = events.flatMap((event) => (event.type === 'stranded' ? event.tokens : []));
          expect(sortNumbers([...outputs, ...stranded.map(({ value }) => value)])).toEqual(pages.flat());
          expect(new Set(logged.map(({ value }) => value))).toEqual(
            new Set(stranded.map(({ value }) => value)),
          );
          const getHookNodes = (name: string) =>
            generator.hookCalls.flatMap(({ node, hook }) => (hook === name ? node : [])).sort();
          expect(getHookNodes('finalize')).toEqual(getHookNodes('initialize'));
          expect(generator.overlaps).toEqual([]);
          expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 0, running: 0, dropped: 0 });
        },
      ),
      settings,
    ));

  it('emits the same output with or without a monitor, and after a round trip through JSON', () =>
    fc.assert(
      fc.property(createShapeArbitraries(true).any, createBatchArbitrary(4), async (shape, pages) => {
        const errorLog = () => {};
        const build = () => {
          // With synchronous callbacks, the output order and the stranded tokens depend only on the graph.
          const generator = new GraphGenerator([0]);
          return generator.createGraph((scope, end) => generator.addShape(scope, shape, end), { errorLog });
        };
        const original = build();
        const json = toJSON(original, registryOf(original));
        const monitor = createMonitor();
        recordNotifications(monitor.events$);
        const loaded = fromJSON(JSON.stringify(json), registryOf(original));
        expect(toJSON(loaded)).toEqual(json);
        const monitored = fromJSON(json, registryOf(original), { monitor, errorLog });
        expect(await runGraph(monitored, pages)).toEqual(await runGraph(build(), pages));
      }),
      { ...settings, numRuns: Math.ceil(sampling.runs / 6) },
    ));

  it('loses no other input when a send is cancelled, and settles every send', () =>
    fc.assert(
      fc.property(
        createShapeArbitraries(false).any,
        createBatchArbitrary(4),
        scheduleArbitrary,
        fc.nat(3),
        async (shape, pages, schedule, cancelledIndex) => {
          const generator = new GraphGenerator(schedule);
          const flow = start(generator.createGraph((scope, end) => generator.addShape(scope, shape, end)));
          const outputs = recordNotifications(flow.output$.pipe(only(Int)));
          const controller = new AbortController();
          const sends = createBatches(pages).map((page, index) =>
            flow.send(page, index === cancelledIndex ? { signal: controller.signal } : {}),
          );
          await generator.defer(() => controller.abort());
          await waitUntilSettled(Promise.all([Promise.allSettled(sends), flow.drain()]));
          expect(outputs.state).toBe('completed');
          const others = outputs.values.filter((value) => !pages[cancelledIndex]?.includes(value));
          expect(sortNumbers(others)).toEqual(pages.filter((_, index) => index !== cancelledIndex).flat());
        },
      ),
      settings,
    ));

  it('starts and emits nothing after a stop', () =>
    fc.assert(
      fc.property(
        createShapeArbitraries(true).any,
        createBatchArbitrary(4),
        scheduleArbitrary,
        fc.nat(30),
        async (shape, pages, schedule, stopIndex) => {
          const monitor = createMonitor();
          const generator = new GraphGenerator(schedule);
          const flow = start(
            generator.createGraph((scope, end) => generator.addShape(scope, shape, end), { monitor }),
            { errorLog() {} },
          );
          let eventCount = 0;
          let lateStartCount = 0;
          monitor.events$.subscribe(({ type }) => {
            if (eventCount > stopIndex && type === 'started') lateStartCount++;
            if (eventCount++ === stopIndex) flow.stop();
          });
          await waitUntilSettled(Promise.allSettled(createBatches(pages).map((page) => flow.send(page))));
          await waitUntilSettled(flow.drain());
          await flushTasks();
          expect(lateStartCount).toBe(0);
          expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 0, running: 0 });
        },
      ),
      settings,
    ));
});

describe('a graph checked against the testing laws', () => {
  const createEchoBody = (work: (value: number, c: ActionContext) => unknown) => async (c: ActionContext) =>
    c.output(Int, (await work(c.tokens(Int)[0]!, c)) as number);

  it.each([1, 3])('runs an action in order, %i at a time, and does no work after it ends', (limit) =>
    checkFlow(
      (work) => {
        const graph = activity('g', (a) =>
          a
            .inputPin(Int, (n) => n.flow('work'))
            .action('work', createEchoBody(work), (n) => n.flow(Int, outputPin(Int)), {
              reentrant: true,
              maxConcurrency: limit,
            })
            .outputPin(Int),
        );
        return pipe(map(Int.of), graph, only(Int));
      },
      {
        seed: sampling.seed,
        runs: settings.numRuns,
        feeds: ['push', 'pull'],
        unsubscribes: true,
        laws: [laws.conservation(), laws.bound(limit), laws.noIdleSlot(limit), laws.order(), laws.quietEnd()],
      },
    ),
  );
});

describe('work that has crossed out', () => {
  const { any, container } = createShapeArbitraries(false);

  it.each(['final', 'failure'] as const)('completes although its source ends with a %s', (ending) =>
    fc.assert(
      fc.property(
        container,
        any,
        createBatchArbitrary(3),
        scheduleArbitrary,
        async (source, outside, pages, schedule) => {
          const error = new Error('source');
          const generator = new GraphGenerator(schedule);
          const crossed: number[] = [];
          const graph = generator.createGraph(
            (scope, end) => {
              const target = generator.addShape(scope, outside, end);
              generator.addContainer(scope, 'source', source, (body: ContainerBuilder) => {
                const recordCrossing = (value: number) => crossed.push(value) > 0;
                body.inputPin(Int, (n) => n.flow(target, { guard: recordCrossing }).flow('then'));
                const then = () =>
                  generator.defer(() => (ending === 'failure' ? Promise.reject(error) : undefined));
                body.action('then', then, (n) => n.controlFlow('end')).final('end');
              });
              return 'source';
            },
            { errorLog: () => {} },
          );
          const result = recordNotifications(from(createBatches(pages)).pipe(graph, only(Int)));
          await waitUntilSettled(
            (async () => {
              for (let flushCount = 0; flushCount < 200 && result.state === 'open'; flushCount++)
                await flushTasks();
            })(),
          );
          expect(result.state).toBe(ending === 'failure' && source.type !== 'fork' ? 'errored' : 'completed');
          expect(crossed).not.toEqual([]);
          expect(sortNumbers(result.values)).toEqual(sortNumbers(crossed));
        },
      ),
      settings,
    ),
  );
});

describe('a flow between generated scopes', () => {
  const KINDS = ['structured', 'interleaved', 'reentrant', 'parallel', 'iterative', 'fork'] as const;
  type Kind = (typeof KINDS)[number];
  const pathArbitrary = fc.array(fc.constantFrom(...KINDS), { maxLength: 3 });

  /** Nests containers of the given kinds. `buildBody` builds the innermost. */
  function addNestedContainers(
    scope: ContainerBuilder,
    prefix: string,
    [kind, ...rest]: Kind[],
    buildBody: (inner: ContainerBuilder) => void,
  ) {
    if (kind === undefined) return buildBody(scope);
    const name = `${prefix}${rest.length}`;
    const body = (inner: ContainerBuilder) =>
      addNestedContainers(inner.inputPin(Int), prefix, rest, buildBody);
    scope
      .initial((n) => n.controlFlow(`${name} feed`))
      .action(
        `${name} feed`,
        () => {},
        (n) => n.flow(Int, name),
      );
    if (kind === 'parallel' || kind === 'iterative' || kind === 'fork') scope[kind](name, Int, body);
    else
      scope.structured(name, body, { interleave: kind === 'interleaved', reentrant: kind === 'reentrant' });
  }

  it('is rejected if and only if it enters a multi-instance container, or exits an expansion to a scope other than its parent', () =>
    fc.assert(
      fc.property(pathArbitrary, pathArbitrary, pathArbitrary, (shared, exited, entered) => {
        const problems = getProblems(() =>
          activity('g', (a) =>
            addNestedContainers(a as unknown as ContainerBuilder, 'shared', shared, (scope) => {
              addNestedContainers(scope, 'from', exited, (inner) =>
                inner.initial((n) => n.controlFlow('target')),
              );
              addNestedContainers(scope, 'to', entered, (inner) => inner.action('target', () => {}));
            }),
          ),
        );
        const hasInvalidEntry = entered.some((kind) => kind !== 'structured' && kind !== 'interleaved');
        const hasInvalidExit = exited.some(
          (kind, depth) => (kind === 'parallel' || kind === 'iterative') && depth + entered.length > 0,
        );
        expect(problems.some((problem) => problem.includes('crosses into'))).toBe(hasInvalidEntry);
        expect(problems.some((problem) => problem.includes('crosses out of'))).toBe(hasInvalidExit);
        expect(problems).toHaveLength(Number(hasInvalidEntry) + Number(hasInvalidExit));
      }),
      settings,
    ));
});
