// Builds flows from random combinations of the flow control options, scopes and callers.
import * as fc from 'fast-check';
import {
  batch,
  chainNodes,
  createLimiter,
  mapBatches,
  type ForkNode,
  createMonitor,
  fork,
  start,
  toAsyncIterable,
  transaction,
  tryCatch,
  type Context,
  type Node,
} from 'rx-activity';
import { type Kit, type Work } from 'rx-activity/testing';
import {
  bufferTime,
  delay,
  isObservable,
  mergeAll,
  mergeMap,
  Observable,
  pipe,
  type OperatorFunction,
} from 'rxjs';
import {
  createMultipleOfTenArbitrary,
  createOptionalArbitrary,
  createPositiveIntegerArbitrary,
  policyArbitraries,
  rateArbitrary,
} from './policies.ts';
import { getKey, getSize, KEYS, MAX_ROW_SIZE, type Row } from './rows.ts';
import { type AnyBody } from './settings.ts';

const createOption = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });

export const options = fc.record({
  maxParallelTasks: createPositiveIntegerArbitrary(3),
  perKey: createOption(
    fc.record({
      maxParallelTasks: createPositiveIntegerArbitrary(2),
      rate: createOptionalArbitrary(rateArbitrary),
      maxQueued: createOptionalArbitrary(fc.nat(2)),
      whenBusy: fc.constantFrom('queue', 'queue', 'keepLatest', 'switch', 'ignore'),
      stopOnError: fc.boolean(),
    }),
  ),
  order: fc.constantFrom('arrival', 'priority', 'orderedOutput'),
  window: createOptionalArbitrary(createPositiveIntegerArbitrary(3)),
  maxQueued: createOptionalArbitrary(fc.nat(3)),
  overflow: fc.constantFrom('reject', 'dropOldest'),
  maxWaitMs: createOptionalArbitrary(createMultipleOfTenArbitrary(3, 6)),
  retry: createOption(
    fc.record({
      count: createPositiveIntegerArbitrary(2),
      delayMs: createMultipleOfTenArbitrary(0, 2),
      releaseSlot: fc.boolean(),
    }),
  ),
  timeoutMs: policyArbitraries.timeoutMs,
  rate: policyArbitraries.rate,
  dedupeMs: createOptionalArbitrary(fc.constantFrom(0, 30, Infinity)),
  limiter: createOption(
    fc.record({
      maxConcurrency: createPositiveIntegerArbitrary(3),
      rate: createOptionalArbitrary(rateArbitrary),
    }),
  ),
  /** Makes the node a `mapBatches`. */
  batching: createOption(
    fc.record({ maxSize: createPositiveIntegerArbitrary(3), maxDelayMs: createMultipleOfTenArbitrary(0, 2) }),
  ),
  hasMonitor: fc.boolean(),
  scope: fc.constantFrom('none', 'none', 'tryCatch', 'transaction', 'batch', 'fork', 'send', 'chain'),
  /** The ids whose first attempt sends a new record to its own node. */
  spawns: createOptionalArbitrary(
    fc.record({
      ids: fc.uniqueArray(fc.nat(6), { maxLength: 3 }),
      key: fc.constantFrom(...KEYS),
      awaits: fc.constantFrom('nothing', 'send', 'result'),
    }),
  ),
  commands: fc.array(
    fc.record({
      atMs: createMultipleOfTenArbitrary(0, 10),
      name: fc.constantFrom('setPriority', 'cancelInput', 'resetKey', 'pauseFor', 'pause', 'setConcurrency'),
      argument: fc.nat(5),
    }),
    { maxLength: 4 },
  ),
  operator: fc.constantFrom('none', 'mergeMap', 'delay', 'bufferTime'),
  /** How long the body of a `for await` loop takes, if a loop consumes the outputs. */
  loopMs: createOption(createMultipleOfTenArbitrary(0, 3)),
  usesRequests: fc.boolean(),
});

export type Options = typeof options extends fc.Arbitrary<infer T> ? T : never;
type RowKit = Kit<Row, Options, AnyBody>;
type RowNode = Node<Row, unknown, unknown>;

export const CHILD_ID_OFFSET = 100;
/** With deduplication, records whose ids differ by this are duplicates. */
const ID_MODULUS = 4;

const toRows = (input: Row | Row[]) => [input].flat();

export const getWhenBusy = ({ batching, perKey }: Options) =>
  batching ? 'queue' : (perKey?.whenBusy ?? 'queue');

/** The weighted rate of the limiter, if it has one. */
export const getSharedRate = ({ limiter }: Options) =>
  limiter?.rate && {
    ...limiter.rate,
    limit: limiter.rate.limit + MAX_ROW_SIZE - 1,
    cost: (input: Row | Row[]) => Math.max(...toRows(input).map(getSize)),
  };

export const getId = (row: Row) => (row.id < CHILD_ID_OFFSET ? row.id % ID_MODULUS : row.id);

function scheduleCommands(
  { given, after }: RowKit,
  handlers: Partial<Record<Options['commands'][number]['name'], (argument: number) => unknown>>,
) {
  for (const { atMs, name, argument } of given.commands) after(atMs, () => handlers[name]?.(argument));
}

function noteLatest<T extends object>(kit: RowKit, label: string, values$: Observable<T>) {
  const latest = {};
  values$.subscribe((value) => Object.assign(latest, value));
  kit.note(label, latest);
}

function createControls(kit: RowKit) {
  const { given } = kit;
  const monitor = given.hasMonitor ? createMonitor() : undefined;
  const rate = getSharedRate(given);
  const limiter =
    given.limiter &&
    createLimiter({
      maxConcurrency: given.limiter.maxConcurrency,
      rates: rate ? [rate] : [],
    });
  if (monitor) noteLatest(kit, 'monitor', monitor.stats$);
  if (limiter) noteLatest(kit, 'limiter', limiter.stats$);
  scheduleCommands(kit, {
    resetKey: (index) => monitor?.resetKey(KEYS[index % KEYS.length]),
    pauseFor: (count) => limiter?.pauseFor(count * 10),
    setConcurrency: (count) => monitor?.setConcurrency(1 + (count % given.maxParallelTasks)),
    pause(count) {
      monitor?.pause();
      kit.after(count * 10, () => monitor?.resume());
    },
  });
  return { monitor, limiter };
}

export function createNode(work: Work<AnyBody, Row>, kit: RowKit): RowNode {
  const { given, report } = kit;
  const {
    maxParallelTasks,
    perKey,
    window,
    maxQueued,
    overflow,
    maxWaitMs,
    retry,
    timeoutMs,
    rate,
    dedupeMs,
    spawns,
  } = given;
  const { monitor, limiter } = createControls(kit);
  const findParent = (input: Row | Row[]) => toRows(input).find(({ id }) => spawns!.ids.includes(id));
  async function sendChild(input: Row | Row[], ctx: Context) {
    if (ctx.signal.aborted) return input;
    const row = findParent(input)!;
    const child = kit.track({ ...row, id: row.id + CHILD_ID_OFFSET, key: spawns!.key }, ctx);
    try {
      const branch = await ctx.send(node, child);
      if (spawns!.awaits === 'result') await branch.result;
    } catch (error) {
      kit.note('child rejected', error);
    }
    return input;
  }
  function runStep<Input extends Row | Row[]>(input: Input, ctx: Context): unknown {
    if (spawns === undefined || findParent(input) === undefined || ctx.provenance.attempt > 1)
      return work(input, ctx);
    if (spawns.awaits !== 'nothing') return work.wrap(sendChild)(input, ctx);
    const result = work(input, ctx);
    void sendChild(input, ctx);
    return result;
  }
  const whenBusy = getWhenBusy(given);
  const sharedOptions = {
    ...{
      maxParallelTasks,
      window,
      maxQueued,
      overflow,
      maxWaitMs,
      retry,
      timeoutMs,
      rate,
      monitor,
      limiter,
      dedupeMs,
    },
    key: perKey && getKey,
    perKey: perKey && { ...perKey, whenBusy, maxQueued: whenBusy === 'queue' ? perKey.maxQueued : undefined },
    priority: given.order === 'priority' ? getSize : undefined,
    output: given.order === 'orderedOutput' ? 'ordered' : 'each',
    id: dedupeMs === undefined ? undefined : getId,
    onError: given.scope === 'tryCatch' ? undefined : report,
  } as const;
  // The step of `mapBatches` cannot return an Observable.
  const runBatch = (rows: Row[], ctx: Context) => {
    const result = runStep(rows, ctx);
    return (isObservable(result) ? work.wrap<Row[]>(() => rows)(rows, ctx) : result) as Promise<Row[]>;
  };
  const node: ForkNode<Row, unknown> = given.batching
    ? mapBatches(runBatch, { ...sharedOptions, ...given.batching })
    : fork(runStep<Row>, sharedOptions);
  const createStage = (name: string) =>
    fork<Row, unknown, void>(work.named(name), { maxParallelTasks: 2, limiter, onError: report }) as ForkNode<
      Row,
      Row
    >;
  const sendToNode = async (row: Row, ctx: Context) => (await (await ctx.send(node, row)).result)[0];
  switch (given.scope) {
    case 'tryCatch':
      return tryCatch(node, report);
    case 'transaction':
      return transaction(
        { transaction: async <T>(runBody: (handle: object) => Promise<T>) => await runBody({}) },
        node,
      );
    case 'batch':
      return batch((row: Row) => [row], node, { commit: (rows) => kit.note('commit', rows) });
    case 'fork':
      return fork(node, { limiter, onError: report });
    case 'send':
      return fork(sendToNode, { limiter, maxParallelTasks: 3, onError: report });
    case 'chain':
      return chainNodes(createStage('parse'), node as ForkNode<Row, Row>, createStage('save'));
    default:
      return node;
  }
}

export const OPERATORS: Record<Options['operator'], OperatorFunction<Row, Row>> = {
  none: (rows) => rows,
  mergeMap: mergeMap((row) => Promise.resolve(row)),
  delay: delay(10),
  bufferTime: pipe(bufferTime(20, undefined, 2), mergeAll()),
};

/** Reads its source in a `for await` loop whose body takes `loopMs`. */
export const consumeInLoop = (kit: RowKit, loopMs: number) => (source: Observable<unknown>) =>
  new Observable((subscriber) => {
    const iterator = toAsyncIterable(source)[Symbol.asyncIterator]();
    async function runLoop() {
      for await (const value of { [Symbol.asyncIterator]: () => iterator }) {
        subscriber.next(value);
        if (loopMs > 0) await new Promise<void>((resolve) => kit.after(loopMs, resolve));
      }
    }
    runLoop().then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
    return () => void iterator.return!();
  });

/** Sends each input to a started flow with an id, and applies the commands to that flow. */
export const sendToStartedFlow = (kit: RowKit, node: RowNode) => (source: Observable<Row>) =>
  new Observable((subscriber) => {
    const { usesRequests, order, dedupeMs } = kit.given;
    const flow = start(node);
    const state = { pendingCount: 0, listInputs: flow.listInputs };
    const takesPriorities = order !== 'orderedOutput';
    kit.note('started flow', state);
    scheduleCommands(kit, {
      cancelInput: (id) => flow.cancelInput(id) && kit.note('cancelled', { id }),
      resetKey: (index) => flow.resetKey(KEYS[index % KEYS.length]),
      setPriority: (id) => takesPriorities && flow.setPriority(id, MAX_ROW_SIZE + 1),
    });
    async function sendRow(row: Row) {
      const sendOptions = {
        id: dedupeMs === undefined ? row.id : getId(row),
        priority: takesPriorities && row.id % 5 === 4 ? 2 : undefined,
      };
      state.pendingCount++;
      try {
        if (usesRequests) kit.note('reply', { row, reply: await flow.sendRequest(row, sendOptions) });
        else await ((await flow.send(row, sendOptions)) as { result?: unknown }).result;
      } catch (error) {
        kit.note('rejected', { row, error });
      }
      state.pendingCount--;
    }
    flow.output$.subscribe(subscriber);
    subscriber.add(flow.stop);
    return source.subscribe({
      next: (row) => void sendRow(row),
      complete: () => void flow.drain().catch(() => {}),
    });
  });
