import * as fc from 'fast-check';
import { chainNodes, createLimiter, fork, mapBatches, type Context } from 'rx-activity';
import { checkFlow, laws, type Kit, type Law, type Work } from 'rx-activity/testing';
import { describe, it } from 'vitest';
import {
  createMultipleOfTenArbitrary,
  createOptionalArbitrary,
  createPositiveIntegerArbitrary,
  isTimeoutFailure,
  policyArbitraries,
} from './policies.ts';
import { getKey, getSize, rowArbitrary, type Row } from './rows.ts';
import { faultSettings } from './settings.ts';

const options = fc.record({
  maxSize: createPositiveIntegerArbitrary(4),
  maxDelayMs: createMultipleOfTenArbitrary(0, 3),
  maxWeight: fc.option(createPositiveIntegerArbitrary(6), { nil: undefined, freq: 2 }),
  limit: createPositiveIntegerArbitrary(3),
  perKey: fc.option(fc.record({ maxParallelTasks: createPositiveIntegerArbitrary(2) }), {
    nil: undefined,
    freq: 2,
  }),
  order: fc.constantFrom('arrival', 'priority', 'orderedOutput'),
  retry: policyArbitraries.retry,
  releaseSlot: fc.boolean(),
  timeoutMs: policyArbitraries.timeoutMs,
  rate: policyArbitraries.rate,
  /** The ids whose results are an `Error`. */
  invalidIds: fc.uniqueArray(fc.nat(8), { maxLength: 2 }),
  /** The concurrency of a limiter that the stages of a chain share. */
  maxConcurrency: createOptionalArbitrary(createPositiveIntegerArbitrary(3)),
  stageLimit: createPositiveIntegerArbitrary(3),
});

type Options = typeof options extends fc.Arbitrary<infer T> ? T : never;
type Body = 'sync' | 'promise';

class InvalidRowError extends Error {}

const getCaps = ({ maxSize, maxWeight, perKey }: Options) => ({
  maxSize,
  maxWeight,
  weight: maxWeight === undefined ? undefined : getSize,
  key: perKey && getKey,
});

function createBatchNode(
  work: Work<Body, Row>,
  { given, report }: Kit<Row, Options, Body>,
  limiter?: ReturnType<typeof createLimiter<unknown>>,
) {
  const { maxDelayMs, perKey, timeoutMs, rate, invalidIds } = given;
  const markInvalidRows = (rows: Row[]) =>
    rows.map((row) => (invalidIds.includes(row.id) ? new InvalidRowError() : row));
  const step = (rows: Row[], ctx: Context) => {
    const result = work(rows, ctx);
    return result instanceof Promise ? result.then(markInvalidRows) : markInvalidRows(result);
  };
  return mapBatches(step, {
    ...getCaps(given),
    ...{ maxDelayMs, perKey, timeoutMs, rate, limiter },
    maxParallelTasks: given.limit,
    priority: given.order === 'priority' ? getSize : undefined,
    output: given.order === 'orderedOutput' ? 'ordered' : 'each',
    retry: given.retry && { ...given.retry, releaseSlot: given.releaseSlot },
    onError: report,
  });
}

function createBatchLaws(given: Options): Law<Row>[] {
  const { limit, perKey, rate } = given;
  const caps = getCaps(given);
  return [
    laws.conservation(),
    laws.batches(caps),
    laws.bound(limit, { key: caps.key, perKey }),
    ...(rate ? [laws.rate(rate)] : []),
    laws.quietEnd(),
  ];
}

const settings = {
  ...faultSettings,
  bodies: ['sync', 'promise'],
  input: rowArbitrary,
  given: options,
  mayFailWith: isTimeoutFailure,
} as const;

describe('the laws hold', () => {
  it('for mapBatches', () =>
    checkFlow(createBatchNode, {
      ...settings,
      laws: (given) => [
        ...createBatchLaws(given),
        laws.noIdleSlot(given.limit, {
          key: given.perKey && getKey,
          perKey: given.perKey,
          rates: given.rate && [given.rate],
          eligible: ({ arrival }, moment) => moment.at >= arrival.arrived.at + given.maxDelayMs,
        }),
        ...(given.order === 'orderedOutput' ? [laws.outputOrder()] : []),
        ...(given.order !== 'priority' && given.perKey === undefined ? [laws.order()] : []),
      ],
    }));

  it('for a chain of a fork, mapBatches and a fork', () =>
    checkFlow(
      (work, kit) => {
        const { maxConcurrency, stageLimit, retry, timeoutMs, order } = kit.given;
        const limiter = maxConcurrency === undefined ? undefined : createLimiter({ maxConcurrency });
        const output = order === 'orderedOutput' ? 'ordered' : 'each';
        const createStage = (name: string) =>
          fork<Row, Row | Promise<Row>, void>(work.named(name), {
            maxParallelTasks: stageLimit,
            retry,
            timeoutMs,
            limiter,
            output,
            onError: kit.report,
          });
        return chainNodes(
          createStage('parse'),
          chainNodes(createBatchNode(work, kit, limiter), createStage('save')),
        );
      },
      {
        ...settings,
        laws: (given) => [
          ...createBatchLaws(given),
          laws.stages(['parse', 'work', 'save']),
          ...['parse', 'save'].map((step) => laws.bound(given.stageLimit, { step })),
          ...(given.order === 'orderedOutput' ? [laws.outputOrder()] : []),
        ],
      },
    ));
});
