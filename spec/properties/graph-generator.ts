// Generates valid graphs in which each token has exactly one path, so that a spec can predict the output.
import * as fc from 'fast-check';
import {
  activity,
  outputPin,
  token,
  type ActionContext,
  type ActivityOptions,
  type ContainerBuilder,
  type Graph,
  type GraphContext,
  type OutputPin,
} from 'rx-activity/graph';
import { flushTasks, trackPromise } from '../support/index.ts';

export const Int = token<number>('Int');

export type Shape =
  | { kind: 'action'; isReentrant: boolean; recovers: boolean }
  | { kind: 'weight'; weight: number }
  | { kind: 'sequence'; first: Shape; second: Shape }
  | { kind: 'choice'; even: Shape; odd: Shape; junction: 'merge' | 'join' }
  | ContainerShape;

export interface ContainerShape {
  kind: 'container';
  type: 'structured' | 'parallel' | 'iterative' | 'fork';
  arrivals: 'serial' | 'interleave' | 'reentrant';
  chunkSize: number;
  limit: number;
  /** Multiples of three cross out of the container, or with `in`, cross into it and bypass its pin. */
  crossing: 'none' | 'out' | 'in';
  body: Shape;
}

const createPositiveInteger = (max: number) => fc.integer({ min: 1, max });

/** With `canStrand`, tokens can be stranded at a join, below a weight or at a container that never restarts. */
export function createShapeArbitraries(canStrand: boolean): {
  any: fc.Arbitrary<Shape>;
  container: fc.Arbitrary<ContainerShape>;
} {
  return fc.letrec<{ any: Shape; container: ContainerShape }>((tie) => ({
    any: fc.oneof(
      { maxDepth: 4, depthSize: 'large', withCrossShrink: true },
      fc.record({ kind: fc.constant('action'), isReentrant: fc.boolean(), recovers: fc.boolean() }),
      fc.record({ kind: fc.constant('weight'), weight: createPositiveInteger(canStrand ? 3 : 1) }),
      fc.record({ kind: fc.constant('sequence'), first: tie('any'), second: tie('any') }),
      fc.record({
        kind: fc.constant('choice'),
        even: tie('any'),
        odd: tie('any'),
        junction: canStrand ? fc.constantFrom('merge', 'join') : fc.constant('merge'),
      }),
      { weight: 4, arbitrary: tie('container') },
    ),
    container: fc.record({
      kind: fc.constant('container'),
      type: fc.constantFrom('structured', 'parallel', 'iterative', 'fork'),
      arrivals: fc.constantFrom('serial', 'interleave', 'reentrant'),
      chunkSize: createPositiveInteger(3),
      limit: createPositiveInteger(3),
      crossing: canStrand ? fc.constantFrom('none', 'out', 'in') : fc.constantFrom('none', 'out'),
      body: tie('any'),
    }),
  }));
}

/** Generates batches of distinct numbers. */
export const createBatchArbitrary = (maxLength: number): fc.Arbitrary<number[][]> =>
  fc.array(createPositiveInteger(4), { minLength: 1, maxLength }).map((sizes) => {
    let next = 0;
    return sizes.map((size) => Array.from({ length: size }, () => next++));
  });

/** The delay of each callback in microtasks, used round-robin. 0 is synchronous. */
export const scheduleArbitrary = fc.array(fc.constantFrom(0, 0, 1, 2, 5, 17, 40), {
  minLength: 1,
  maxLength: 12,
});

export function createDeferrer(schedule: number[]) {
  let callCount = 0;
  return <T>(work: () => T): T | Promise<T> => {
    let delay: Promise<unknown> | undefined;
    for (let remainingTicks = schedule[callCount++ % schedule.length]!; remainingTicks > 0; remainingTicks--)
      delay = Promise.resolve(delay).then();
    return delay === undefined ? work() : delay.then(work);
  };
}

/** Detects a deadlock. No graph uses a timer, so a promise that is pending after 500 flushes never settles. */
export async function waitUntilSettled<T>(promise: Promise<T>): Promise<T> {
  const tracked = trackPromise(promise);
  for (let flushCount = 0; flushCount < 500 && tracked.state === 'pending'; flushCount++) await flushTasks();
  if (tracked.state === 'pending')
    throw new Error('The graph is deadlocked: the promise is still pending after 500 flushes');
  return promise;
}

type Target = string | OutputPin<number>;

/** Builds graphs from shapes, and records their hook calls and overlapping firings. */
export class GraphGenerator {
  /** The hook calls, in order. */
  readonly hookCalls: { node: string; hook: 'initialize' | 'finalize' }[] = [];
  /** Non-reentrant actions in the root scope that had concurrent firings. */
  readonly overlaps: string[] = [];
  readonly defer: ReturnType<typeof createDeferrer>;
  /** Called by each action, guard and hook, with an amount to add to a total. */
  onUserCode: (c: GraphContext, amount: number) => void = () => {};
  /** The first action that receives this token throws an error that no handler of the graph catches. */
  failingToken: number | undefined = undefined;
  private nodeCount = 0;

  constructor(schedule: number[]) {
    this.defer = createDeferrer(schedule);
  }

  /** `build` adds the nodes between the pins, and returns the name of the entry node. */
  createGraph(
    build: (scope: ContainerBuilder, end: Target) => string,
    options?: ActivityOptions,
  ): Graph<number, number> {
    return activity(
      'generated',
      (a) => {
        const first = build(a as unknown as ContainerBuilder, outputPin(Int));
        a.inputPin(Int, (n) => n.flow(first)).outputPin(Int);
      },
      options,
    ) as Graph<number, number>;
  }

  /** Adds `shape` with a flow to `next`, and returns the name of its entry node. */
  addShape(scope: ContainerBuilder, shape: Shape, next: Target, isRoot = true): string {
    const name = `${shape.kind}${this.nodeCount++}`;
    switch (shape.kind) {
      case 'action':
        this.addAction(scope, name, shape, next, isRoot);
        return name;
      case 'weight':
        scope.merge(name, (n) => n.flow(Int, next, { weight: shape.weight }));
        return name;
      case 'sequence':
        return this.addShape(scope, shape.first, this.addShape(scope, shape.second, next, isRoot), isRoot);
      case 'choice': {
        const even = this.addShape(scope, shape.even, `${name} end`, isRoot);
        const odd = this.addShape(scope, shape.odd, `${name} end`, isRoot);
        const guard = (value: number, c: GraphContext) => {
          this.onUserCode(c, 1);
          return this.defer(() => value % 2 === 0);
        };
        scope.decision(name, Int, (n) => n.flow(even, { guard }).elseFlow(odd));
        scope[shape.junction](`${name} end`, (n) => n.flow(Int, next));
        return name;
      }
      case 'container':
        return this.addContainerShape(scope, name, shape, next);
    }
  }

  /** Adds a container with no flows. `buildBody` adds its nodes. */
  addContainer(
    scope: ContainerBuilder,
    name: string,
    addContainerShape: ContainerShape,
    buildBody: (body: ContainerBuilder) => void,
  ): void {
    const { type, arrivals, chunkSize, limit } = addContainerShape;
    const createHook = (hook: 'initialize' | 'finalize') => (c: GraphContext) => {
      this.onUserCode(c, hook === 'initialize' ? 1000 : -1000);
      return this.defer(() => this.hookCalls.push({ node: name, hook }));
    };
    const options = {
      interleave: arrivals === 'interleave',
      reentrant: arrivals === 'reentrant',
      onInitialize: createHook('initialize'),
      onFinalize: createHook('finalize'),
    };
    if (type === 'structured') scope.structured(name, buildBody, options);
    else if (type === 'fork') scope.fork(name, Int, buildBody, { maxParallelTasks: limit });
    else
      scope[type](name, Int, buildBody, {
        ...options,
        chunkSize,
        ...(type === 'parallel' && { maxConcurrency: limit }),
      });
  }

  private addAction(
    scope: ContainerBuilder,
    name: string,
    shape: Shape & { kind: 'action' },
    next: Target,
    isRoot: boolean,
  ) {
    let runningCount = 0;
    const body = (c: ActionContext) => {
      if (runningCount++ > 0 && isRoot && !shape.isReentrant) this.overlaps.push(name);
      this.onUserCode(c, c.tokens(Int).length);
      return this.defer(() => {
        runningCount--;
        this.onUserCode(c, c.tokens(Int).length);
        if (c.tokens(Int).includes(this.failingToken!)) throw new Error('invalid token');
        if (shape.recovers && c.tokens(Int)[0]! % 2 === 1) throw new RangeError('planned');
        c.forward(Int);
      });
    };
    const handler = (_: RangeError, c: ActionContext) => this.defer(() => c.forward(Int));
    scope.action(name, body, (n) => n.flow(Int, next).catch(RangeError, handler), {
      reentrant: shape.isReentrant,
    });
  }

  private addContainerShape(
    scope: ContainerBuilder,
    name: string,
    addContainerShape: ContainerShape,
    next: Target,
  ): string {
    const [entry, inside, after] = [`${name} entry`, `${name} inside`, `${name} after`];
    const shouldCross = (value: number) => value % 3 === 0;
    const crossesIn =
      addContainerShape.crossing === 'in' &&
      addContainerShape.type === 'structured' &&
      addContainerShape.arrivals !== 'reentrant';
    this.addContainer(scope, name, addContainerShape, (body) => {
      const first = this.addShape(body, addContainerShape.body, outputPin(Int), false);
      body.inputPin(Int, (n) => n.flow(inside));
      body.decision(inside, Int, (n) => {
        if (addContainerShape.crossing === 'out') n.flow(after, { guard: shouldCross });
        n.elseFlow(first);
      });
      body.outputPin(Int).flow(Int, after);
    });
    scope.merge(after, (n) => n.flow(Int, next));
    if (!crossesIn) return name;
    scope.decision(entry, Int, (n) => n.flow(inside, { guard: shouldCross }).elseFlow(name));
    return entry;
  }
}
