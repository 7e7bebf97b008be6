// Each law of flow control holds for correct pipelines, also on equal inputs, and detects an injected fault.
import * as fc from 'fast-check';
import { chainNodes, createLimiter, DefinitionError, fork, mapBatches } from 'rx-activity';
import { checkFlow, laws, type Builder, type Law, type Numbered } from 'rx-activity/testing';
import {
  bufferCount,
  bufferTime,
  concatMap,
  connect,
  filter,
  merge,
  mergeAll,
  mergeMap,
  pipe,
  tap,
} from 'rxjs';
import { describe, expect, it } from 'vitest';
import { expectViolation } from './expect-violation.ts';

interface Row {
  id: number;
  key: string;
  size: number;
}

const fields = fc.record({ key: fc.constantFrom('a', 'b'), size: fc.integer({ min: 1, max: 3 }) });
const distinctRows = fields.map((row): Numbered<Row> => (nextId) => ({ id: nextId(), ...row }));
const equalRows = fields.map((row) => () => ({ id: 0, ...row }));
const repeatedRows = fc
  .constantFrom({ id: 0, key: 'a', size: 1 }, { id: 0, key: 'a', size: 3 }, { id: 0, key: 'b', size: 2 })
  .map((row) => () => row);

const key = (row: Row) => row.key;
const getSize = (row: Row) => row.size;
const retry = { count: 1, delayMs: 10 };
const rate = { limit: 2, perMs: 50 };
const weightedRate = { limit: 4, perMs: 50, cost: getSize };
const perKey = { maxParallelTasks: 2 };
const per = ({ arrival }: { arrival: { input: Row } }) => arrival.input.key;

const splitByKey = (createNode: () => ReturnType<Builder<Row>>) =>
  connect((rows: Parameters<ReturnType<Builder<Row>>>[0]) =>
    merge(
      ...['a', 'b'].map((name) =>
        rows.pipe(
          filter((row) => row.key === name),
          createNode(),
        ),
      ),
    ),
  );

interface LawCase {
  law: Law<Row>;
  correct: Builder<Row>;
  /** Whether `correct` reports the failures of `work`. Default true. */
  failures?: boolean;
  faults: Record<string, Builder<Row>>;
}

/** Calls `work` with the batches that `createBatches` makes of each three rows. */
const batchBy =
  (createBatches: (rows: Row[]) => Row[][]): Builder<Row> =>
  (work) =>
    pipe(
      bufferCount(3),
      mergeMap(createBatches),
      concatMap((rows) => work(rows)),
      mergeAll(),
    );

const CASES: Record<string, LawCase> = {
  'bound with perKey': {
    law: laws.bound(4, { key, perKey }),
    correct: (work, { report }) =>
      fork(work<Row>, { maxParallelTasks: 4, key, perKey, retry, onError: report }),
    faults: {
      'run concurrently, with the key': (work) =>
        fork(work<Row>, { maxParallelTasks: 4, key, perKey: { maxParallelTasks: 3 } }),
    },
  },
  'bound of several steps': {
    law: laws.bound(2, { step: ['parse', 'work'] }),
    correct(work, { report }) {
      const options = { limiter: createLimiter({ maxConcurrency: 2 }), retry, onError: report };
      return pipe(fork(work.named('parse')<Row>, options), fork(work<Row>, options));
    },
    faults: {
      '3 runs active': (work) =>
        pipe(
          fork(work.named('parse')<Row>, { maxParallelTasks: 2 }),
          fork(work<Row>, { maxParallelTasks: 2 }),
        ),
    },
  },
  rate: {
    law: laws.rate(rate),
    correct: (work, { report }) => fork(work<Row>, { rate, retry, onError: report }),
    faults: {
      'makes 3 starts in 50 ms, and the limit is 2': (work) =>
        fork(work<Row>, { rate: { limit: 2, perMs: 49 } }),
    },
  },
  'rate with a cost': {
    law: laws.rate(weightedRate),
    correct: (work, { report }) =>
      fork(work<Row>, { limiter: createLimiter({ rates: [weightedRate] }), retry, onError: report }),
    faults: { 'makes a cost of': (work) => fork(work<Row>, { rate }) },
  },
  'rate with a key': {
    law: laws.rate(rate, { key }),
    correct: (work, { report }) =>
      fork(work<Row>, { key, perKey: { ...perKey, rate }, retry, onError: report }),
    faults: {
      'for the key': (work) => fork(work<Row>, { key, perKey: { ...perKey, rate: { limit: 3, perMs: 50 } } }),
    },
  },
  'noIdleSlot with perKey': {
    law: laws.noIdleSlot(3, { key, perKey: { ...perKey, rate } }),
    correct: (work, { report }) =>
      fork(work<Row>, { maxParallelTasks: 3, key, perKey: { ...perKey, rate }, retry, onError: report }),
    faults: {
      'with 1 of 3 slots in use': (work) => fork(work<Row>, { maxParallelTasks: 3, key, perKey: { rate } }),
      'waits at': (work) =>
        fork(work<Row>, { maxParallelTasks: 3, key, perKey: { ...perKey, rate: { limit: 2, perMs: 60 } } }),
    },
  },
  'noIdleSlot with rates': {
    law: laws.noIdleSlot(3, { rates: [weightedRate] }),
    correct: (work, { report }) =>
      fork(work<Row>, {
        maxParallelTasks: 3,
        limiter: createLimiter({ rates: [weightedRate] }),
        retry,
        onError: report,
      }),
    faults: {
      'waits at': (work) =>
        fork(work<Row>, {
          maxParallelTasks: 3,
          limiter: createLimiter({ rates: [{ ...weightedRate, limit: 3 }] }),
        }),
    },
  },
  'noIdleSlot with releaseSlot': {
    law: laws.noIdleSlot(1, { releaseSlot: true }),
    correct: (work, { report }) =>
      fork(work<Row>, { maxParallelTasks: 1, retry: { ...retry, releaseSlot: true }, onError: report }),
    faults: {
      'with 0 of 1 slot in use': (work, { report }) =>
        fork(work<Row>, { maxParallelTasks: 1, retry, onError: report }),
    },
  },
  'order with perKey': {
    law: laws.order({ key, perKey }),
    correct: (work, { report }) =>
      fork(work<Row>, { maxParallelTasks: 3, key, perKey, retry, onError: report }),
    faults: { 'which arrived earlier': (work) => fork(work<Row>, { maxParallelTasks: 3, key }) },
  },
  'order with a priority': {
    law: laws.order({ priority: getSize }),
    correct: (work, { report }) =>
      fork(work<Row>, { maxParallelTasks: 1, priority: getSize, retry, onError: report }),
    faults: {
      'which has a higher priority': (work) => fork(work<Row>, { maxParallelTasks: 1 }),
      'which arrived earlier': (work) =>
        fork(work<Row>, { maxParallelTasks: 1, priority: ({ size, id }) => size + id / 100 }),
    },
  },
  'order with a priority and a key': {
    law: laws.order({ key, priority: getSize }),
    correct: (work, { report }) =>
      fork(work<Row>, { maxParallelTasks: 1, key, priority: getSize, retry, onError: report }),
    faults: {
      'which arrived earlier': (work) => fork(work<Row>, { maxParallelTasks: 1, priority: getSize }),
    },
  },
  limiterOrder: {
    law: laws.limiterOrder({ per }),
    correct(work, { report }) {
      const limiter = createLimiter({ maxConcurrency: 2, rates: [weightedRate] });
      return splitByKey(() => fork(work<Row>, { maxParallelTasks: 10, limiter, retry, onError: report }));
    },
    faults: {
      'which has waited for the limiter': (work) =>
        fork(work<Row>, { maxParallelTasks: 1, priority: (row) => Number(row.key === 'a') }),
    },
  },
  batches: {
    law: laws.batches({ maxSize: 2, maxWeight: 4, weight: getSize, key }),
    correct: batchBy((rows) =>
      [...Map.groupBy(rows, key).values()].flatMap((group) =>
        group.length === 2 && group[0]!.size + group[1]!.size <= 4 ? [group] : group.map((row) => [row]),
      ),
    ),
    failures: false,
    faults: {
      'has no record': (work) =>
        pipe(
          bufferTime(100, undefined, 1),
          concatMap((rows) => work(rows)),
        ),
      'and maxSize is 2': batchBy((rows) => (rows.length === 3 ? [rows] : [])),
      'and maxWeight is 4': batchBy((rows) => [...Map.groupBy(rows.slice(0, 2), key).values()]),
      'has more than one key': batchBy((rows) =>
        rows.every(({ size }) => size < 3) ? [rows.slice(0, 2)] : [],
      ),
      twice: batchBy((rows) => rows.filter(({ size }) => size < 3).map((row) => [row, row])),
      already: batchBy((rows) => rows.flatMap((row) => [[row], [row]])),
      'was batched ahead of': batchBy((rows) => rows.toReversed().map((row) => [row])),
    },
  },
  'batches of mapBatches': {
    law: laws.batches({ maxSize: 3, maxWeight: 5, weight: getSize, key }),
    correct: (work, { report }) =>
      mapBatches(work<Row[]>, {
        maxSize: 3,
        maxDelayMs: 20,
        maxWeight: 5,
        weight: getSize,
        key,
        retry,
        onError: report,
      }),
    faults: {
      'has more than one key': (work) =>
        mapBatches(work<Row[]>, { maxSize: 3, maxWeight: 5, weight: getSize }),
    },
  },
  'stages of chainNodes': {
    law: laws.stages(['parse', 'work']),
    correct: (work, { report }) =>
      chainNodes(
        fork(work.named('parse')<Row>, { retry, onError: report }),
        mapBatches(work<Row[]>, { maxSize: 2, maxDelayMs: 20, retry, onError: report }),
      ),
    faults: {
      'started work before it had completed parse': (work) =>
        chainNodes(mapBatches(work<Row[]>, { maxSize: 2 }), fork(work.named('parse')<Row>)),
    },
  },
  stages: {
    law: laws.stages(['parse', 'work', 'save']),
    correct: (work, { report }) =>
      pipe(
        fork(work.named('parse')<Row>, { retry, onError: report }),
        fork(work<Row>, { maxParallelTasks: 2, retry, onError: report }),
        fork(work.named('save'), { maxParallelTasks: 1, retry, onError: report }),
      ),
    faults: {
      'started work before it had completed parse': (work) =>
        pipe(
          tap((row) => void work.named('parse')(row)),
          fork(work<Row>),
          fork(work.named('save')),
        ),
      'was emitted before it had completed save': (work) =>
        pipe(
          fork(work.named('parse')<Row>),
          fork(work<Row>),
          tap((row) => void work.named('save')(row)),
        ),
      'ran parse twice': (work) =>
        pipe(
          fork(work.named('parse')<Row>),
          fork(work.named('parse')<Row>),
          fork(work<Row>),
          fork(work.named('save')),
        ),
      'was lost: it never completed work': (work) =>
        pipe(
          fork(work.named('parse')<Row>),
          filter(({ size }) => size < 3),
          fork(work<Row>),
          fork(work.named('save')),
        ),
      'started work after it had been reported': (work, { report }) =>
        pipe(
          fork(work.named('parse')<Row>),
          tap((row) => report(new Error('invalid'), row)),
          fork(work<Row>),
          fork(work.named('save')),
        ),
    },
  },
};

const sampling = {
  seed: Number(process.env.PROPERTY_SEED ?? 1),
  runs: Number(process.env.PROPERTY_RUNS ?? 60),
};

describe.each(Object.entries(CASES))('%s', (name, { law, correct, failures = true, faults }) => {
  it.each<[string, fc.Arbitrary<Numbered<Row>>]>([
    ['distinct', distinctRows],
    ['equal', equalRows],
    ['repeated', repeatedRows],
  ])('holds for a correct pipeline on %s inputs', (_, input) =>
    checkFlow(correct, { ...sampling, input, failures, laws: [law, laws.conservation()] }),
  );

  it.each(Object.entries(faults))('reports "%s"', async (message, build) => {
    const violation = await expectViolation(
      checkFlow(build, {
        input: distinctRows,
        failures: name.includes('releaseSlot'),
        laws: [law],
        seed: 1,
        runs: 300,
      }),
    );
    expect(violation.law).toBe(law.name);
    expect(violation.message.split('\n')[0]).toContain(message);
  });
});

describe('the arguments of a law', () => {
  it.each<[string, () => unknown]>([
    ['laws.bound: perKey needs key', () => laws.bound(2, { perKey })],
    [
      'laws.order: perKey.maxParallelTasks must be',
      () => laws.order({ key, perKey: { maxParallelTasks: 0 } }),
    ],
    ['laws.rate: perMs must be a number above 0', () => laws.rate({ limit: 1 } as never)],
    ['laws.limiterOrder: per must be', () => laws.limiterOrder({} as never)],
    ['laws.batches: maxSize must be', () => laws.batches({} as never)],
    ['laws.batches: maxWeight and weight need each other', () => laws.batches({ maxSize: 2, maxWeight: 1 })],
    ['laws.stages: the steps must be', () => laws.stages(['work', 'work'])],
  ])('are rejected with "%s"', (message, createLaw) => {
    expect(createLaw).toThrow(DefinitionError);
    expect(createLaw).toThrow(message);
  });

  it('name only steps that the flow calls', () =>
    expect(
      checkFlow((work) => fork(work), {
        laws: [laws.bound(8, { step: ['work', 'save'] })],
        seed: 1,
        runs: 10,
      }),
    ).rejects.toThrow('the flow never called save'));
});
