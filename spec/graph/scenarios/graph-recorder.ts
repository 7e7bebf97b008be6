import { createMonitor, type MonitorEvent } from 'rx-activity';
import {
  event,
  GraphDefinitionError,
  outputPin,
  token,
  type ActionContext,
  type ActionWiring,
  type Graph,
  type GraphInput,
  type StrandedTokensError,
  type Token,
} from 'rx-activity/graph';
import { Subject } from 'rxjs';
import { expect, onTestFinished } from 'vitest';
import {
  recordNotifications,
  flushTasks,
  createDeferred,
  captureConsoleErrors,
  type Deferred,
} from '../../support/index.ts';

export const Int = token<number>('Int');
export const Text = token<string>('Text');
export const Ping = event('Ping');
export const Pong = event('Pong');

export class SomeError extends Error {}
export class OtherError extends Error {}

export const isEven = (value: number) => value % 2 === 0;

/** Creates one batch, in which numbers have type Int and strings have type Text. */
export const createTokens = (...values: (number | string)[]): Token<never>[] =>
  values.map((value) => (typeof value === 'number' ? Int.of(value) : Text.of(value)) as Token<never>);

/** Creates a body that emits `values`. */
export const createEmitBody =
  (...values: (number | string)[]) =>
  (c: ActionContext) => {
    for (const value of values) {
      if (typeof value === 'number') c.output(Int, value);
      else c.output(Text, value);
    }
  };

export const forwardInts = (c: ActionContext) => c.forward(Int);

export const createThrower = (error: unknown) => (): never => {
  throw error;
};

/** Connects a node's Int output to the output pin of its scope. */
export const connectOutputPin = (n: ActionWiring) => n.flow(Int, outputPin(Int));

type Body = (c: ActionContext) => unknown;

/** Records the firings and hook calls of a graph, and blocks actions until the spec releases them. */
export class GraphRecorder {
  /** The names of the actions that have started, in order. */
  readonly firingOrder: string[] = [];
  initializeCount = 0;
  finalizeCount = 0;
  private readonly firings: { name: string; ints: number[]; texts: string[]; c: ActionContext }[] = [];
  private readonly gates = new Map<unknown, Deferred<void>>();

  /** A body that only records its firing. */
  readonly recordFiring = (c: ActionContext): void => {
    const name = c.provenance.node;
    this.firingOrder.push(name);
    this.firings.push({ name, ints: c.tokens(Int), texts: c.tokens(Text), c });
  };

  readonly hooks = {
    onInitialize: () => void this.initializeCount++,
    onFinalize: () => void this.finalizeCount++,
  };

  /** The hook call counts, as `initializeCount/finalizeCount`. */
  get hookCounts(): string {
    return `${this.initializeCount}/${this.finalizeCount}`;
  }

  /** Creates a body that records its firing, and then runs each of `bodies`. */
  createRecordingBody(...bodies: Body[]): Body {
    return async (c) => {
      this.recordFiring(c);
      for (const body of bodies) await body(c);
    };
  }

  /** Creates a body that waits until `key` is released, and ignores its abort signal. */
  createWait(key: unknown): () => Promise<void> {
    return () => this.getGate(key).promise;
  }

  /** Creates a body that forwards its Int tokens, after each that is in `blockedValues` has been released. */
  createBlockingBody(...blockedValues: number[]): Body {
    const getBlockedKeys = (c: ActionContext) => blockedValues.filter((key) => c.tokens(Int).includes(key));
    return this.createRecordingBody(
      (c) => Promise.all(getBlockedKeys(c).map((key) => this.createWait(key)())),
      forwardInts,
    );
  }

  async release(...keys: unknown[]): Promise<void> {
    for (const key of keys) {
      this.getGate(key).resolve();
      await flushTasks();
    }
  }

  countFirings(name: string): number {
    return this.getFirings(name).length;
  }

  /** The Int values of each firing. */
  getInts(name: string): number[][] {
    return this.getFirings(name).map(({ ints }) => ints);
  }

  getTexts(name: string): string[][] {
    return this.getFirings(name).map(({ texts }) => texts);
  }

  getContexts(name: string): ActionContext[] {
    return this.getFirings(name).map(({ c }) => c);
  }

  /** Whether the signal of each firing has aborted. */
  getAbortStates(name: string): boolean[] {
    return this.getContexts(name).map(({ signal }) => signal.aborted);
  }

  private getFirings(name: string) {
    return this.firings.filter((firing) => firing.name === name);
  }

  private getGate(key: unknown): Deferred<void> {
    if (!this.gates.has(key)) this.gates.set(key, createDeferred());
    return this.gates.get(key)!;
  }
}

/** Subscribes to a graph with an open source. Each method of the result flushes pending tasks. */
export async function subscribeToGraph(graph: Graph<never>) {
  const source$ = new Subject<GraphInput<never>>();
  const run = recordNotifications(source$.pipe(graph));
  onTestFinished(() => run.unsubscribe());
  async function send(input: GraphInput): Promise<void> {
    source$.next(input as GraphInput<never>);
    await flushTasks();
  }
  await flushTasks();
  return Object.assign(run, {
    send,
    sendValues: (...values: (number | string)[]) => send(createTokens(...values)),
    getOutputs: () => run.values.map(({ value }) => value),
    async completeSource() {
      source$.complete();
      await flushTasks();
    },
  });
}

/** Runs a graph on `batches`, asserts that it completes, and returns the output values. */
export async function runToCompletion(
  graph: Graph<never>,
  ...batches: (number | string)[][]
): Promise<unknown[]> {
  const run = await subscribeToGraph(graph);
  for (const batch of batches) await run.sendValues(...batch);
  await run.completeSource();
  expect(run.error).toBeUndefined();
  expect(run.state).toBe('completed');
  return run.getOutputs();
}

/** Like `runToCompletion`, for a graph that ends with tokens stranded at its root. Returns their values. */
export async function collectStranded(
  graph: Graph<never>,
  ...batches: (number | string)[][]
): Promise<unknown[]> {
  const errors = captureConsoleErrors() as StrandedTokensError[];
  const run = await subscribeToGraph(graph);
  for (const batch of batches) await run.sendValues(...batch);
  await run.completeSource();
  expect(run.error).toMatchObject({ code: 'UNHANDLED_ERRORS', count: errors.length });
  return errors.flatMap(({ tokens }) => tokens.map(({ value }) => value));
}

/** Creates a monitor, and a function that returns its recorded events of one type. */
export function createTracer() {
  const monitor = createMonitor();
  const { values } = recordNotifications(monitor.events$);
  const getEvents = <Type extends MonitorEvent['type']>(type: Type) =>
    values.filter((item): item is MonitorEvent & { type: Type } => item.type === type);
  return { monitor, getEvents };
}

/** Returns the validation problems that `build` throws, as `node: message`. */
export function getProblems(build: () => unknown): string[] {
  try {
    build();
  } catch (error) {
    if (!(error instanceof GraphDefinitionError)) throw error;
    return error.problems.map(({ node, message }) => `${node}: ${message}`);
  }
  return [];
}
