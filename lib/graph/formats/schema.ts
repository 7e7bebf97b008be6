// zod/mini is smaller, and generates no code at run time, so it works under a strict Content Security Policy.
import * as z from 'zod/mini';
import { MAX_PARALLEL_TASKS } from '../../nodes/fork/fork.ts';
import { FLAGS } from '../model.ts';

export const FORMAT_VERSION = 1;

/** For the names of nodes, token types, events and registry entries. */
const MAX_NAME_LENGTH = 256;

/** The default behaviour of every node. A definition may list these flags explicitly. */
const DEFAULT_FLAGS = ['implicitJoin', 'implicitFork'] as const;

/** A node in JSON. The schema defines the other properties of each kind. */
export interface NodeJSON {
  kind: string;
  name?: string | undefined;
  options?: string[] | undefined;
  nodes?: NodeJSON[] | undefined;
  [property: string]: unknown;
}

/** An activity in JSON. */
export interface GraphJSON {
  version?: typeof FORMAT_VERSION | undefined;
  name: string;
  nodes: NodeJSON[];
  [property: string]: unknown;
}

type Shape = Record<string, z.ZodMiniType>;

const createObject = (required: Shape, optional: Shape = {}): z.ZodMiniObject =>
  z.strictObject({ ...required, ...z.partial(z.object(optional)).shape });

/** Defines the JSON format. `schema.json` is generated from `schema`, and refers to `definitions` by name. */
export function createSchema(): {
  schema: z.ZodMiniType<GraphJSON>;
  /** For each property that holds an array of objects, the schema of an item. */
  itemSchemas: Readonly<Shape>;
  definitions: Readonly<Shape>;
} {
  const createName = (): z.ZodMiniString => z.string().check(z.minLength(1), z.maxLength(MAX_NAME_LENGTH));
  const createInteger = (min: number, max?: number): z.ZodMiniType =>
    z.int().check(z.gte(min), ...(max === undefined ? [] : [z.lte(max)]));
  const createDuration = (min: number): z.ZodMiniType => z.number().check(z.gte(min));
  const createUnion = (error: string, ...choices: [z.ZodMiniType, ...z.ZodMiniType[]]): z.ZodMiniType =>
    z.union(choices, { error });
  const allowInfinity = (limit: z.ZodMiniType, expected = 'an integer'): z.ZodMiniType =>
    createUnion(`${expected} or "Infinity"`, limit, z.literal('Infinity'));
  const createFlags = (...allowed: (typeof FLAGS)[number][]): z.ZodMiniType =>
    z.array(z.enum([...allowed, ...DEFAULT_FLAGS]));

  const name = createName();
  const type = createName();
  const reference = createName();
  const seconds = createInteger(0);
  const flow = createObject(
    { target: createUnion('a name or { "outputPin": type }', name, createObject({ outputPin: type })) },
    {
      type,
      guard: reference,
      transform: createObject({ to: type, map: reference }),
      weight: createInteger(0),
      else: z.boolean(),
    },
  );
  const handler = createObject({ handle: reference }, { error: reference });
  const retry = createObject(
    { count: allowInfinity(createInteger(0)) },
    {
      delayMs: createUnion('a number or a name in the registry', createDuration(0), reference),
      when: reference,
      releaseSlot: z.boolean(),
    },
  );
  const nodes = z.array(z.lazy((): z.ZodMiniType => node));

  const source = { flows: z.array(flow) };
  const handlers = z.array(handler);
  const timeoutMs = allowInfinity(createDuration(1), 'a number');
  const retryOptions = { retry, timeoutMs, abortTimeoutMs: timeoutMs };
  const hooks = { onInitialize: reference, onFinalize: reference };
  const runtimeOptions = { monitor: reference, scheduler: reference, errorLog: reference, notify: reference };
  const expectedConcurrency = 'an integer of 1 or more, or -1 for no limit';
  const maxConcurrency = createUnion(
    expectedConcurrency,
    z.int().check(z.gte(1, { error: expectedConcurrency })),
    z.literal(-1),
    z.literal('Infinity'),
  );
  const action = {
    options: createFlags('reentrant', 'waitForAny'),
    maxConcurrency,
    ...retryOptions,
    handlers,
    ...source,
  };
  const container = { options: createFlags(...FLAGS), ...hooks, handlers, ...source };
  const policies = {
    ...retryOptions,
    rate: createObject({ limit: createInteger(1), perMs: createDuration(1) }),
    ...runtimeOptions,
  };
  const expansion = { ...container, chunkSize: createInteger(1), ...policies };
  const maxParallelTasks = createInteger(1, MAX_PARALLEL_TASKS);
  const maxQueued = allowInfinity(createInteger(0));
  const fork = {
    options: createFlags('waitForAny'),
    maxParallelTasks,
    MaxParallelTasks: maxParallelTasks,
    maxWaitMs: allowInfinity(createDuration(0), 'a number'),
    MaxWaitTime: seconds,
    maxQueued,
    overflow: z.enum(['reject', 'dropOldest']),
    output: z.enum(['each', 'ordered']),
    window: allowInfinity(createInteger(1)),
    asyncContext: z.enum(['flow', 'sender']),
    key: reference,
    perKey: createObject({}, { maxParallelTasks, rate: policies.rate, maxQueued }),
    priority: reference,
    meta: reference,
    onError: reference,
    ...policies,
    handlers,
    ...source,
  };

  const createNode = (kinds: string | string[], required: Shape, optional?: Shape): z.ZodMiniObject =>
    createObject({ kind: z.literal([kinds].flat()), ...required }, optional);
  const node: z.ZodMiniType = z.discriminatedUnion('kind', [
    createNode('initial', {}, source),
    createNode('inputPin', { type }, source),
    createNode('outputPin', { type }),
    createNode('action', { name, body: reference }, action),
    createNode('acceptEvent', { name, events: z.array(createName()) }, { body: reference, ...action }),
    createNode('timeEvent', { name, delayMs: createDuration(0) }, { body: reference, ...action }),
    createNode('decision', { name }, { type, ...source }),
    createNode(['merge', 'join', 'split', 'dataStore'], { name }, source),
    createNode(['final', 'activityFinal'], { name }),
    createNode('structured', { name, nodes }, container),
    createNode('iterative', { name, type, nodes }, expansion),
    createNode('parallel', { name, type, nodes }, { maxConcurrency, ...expansion }),
    createNode('fork', { name, type, nodes }, fork),
  ]);

  const schema = createObject(
    { name: createName(), nodes },
    {
      $schema: z.string(),
      version: z.literal(FORMAT_VERSION),
      ...hooks,
      ...runtimeOptions,
      checkpoint: reference,
      handlers,
    },
  );
  return {
    schema: schema as z.ZodMiniType as z.ZodMiniType<GraphJSON>,
    itemSchemas: { nodes: node, handlers: handler, flows: flow },
    definitions: { name, type, reference, seconds, flow, handler, retry, node },
  };
}
