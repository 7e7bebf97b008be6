import * as fc from 'fast-check';
import { createLimiter, fork, start } from 'rx-activity';
import { checkFlow, happenedBy, laws, type Builder, type Law } from 'rx-activity/testing';
import { Observable } from 'rxjs';
import { describe, it } from 'vitest';
import {
  createMultipleOfTenArbitrary,
  createOptionalArbitrary,
  createPositiveIntegerArbitrary,
  isTimeoutFailure,
  policyArbitraries,
  rateArbitrary,
} from './policies.ts';
import { getKey, getSize, rowArbitrary, type Row } from './rows.ts';
import { faultSettings, sampling, type AnyBody } from './settings.ts';

const perKeyArbitrary = fc.option(
  fc.record({
    maxParallelTasks: createPositiveIntegerArbitrary(3),
    rate: fc.option(rateArbitrary, { nil: undefined, freq: 2 }),
  }),
  { nil: undefined },
);

const options = fc.record({
  limit: createPositiveIntegerArbitrary(4),
  perKey: perKeyArbitrary,
  hasPriority: fc.boolean(),
  retry: policyArbitraries.retry,
  releaseSlot: fc.boolean(),
  timeoutMs: policyArbitraries.timeoutMs,
  sharedRate: createOptionalArbitrary(rateArbitrary),
});

type Options = typeof options extends fc.Arbitrary<infer T> ? T : never;

const getSelectors = ({ perKey, hasPriority }: Options) => ({
  key: perKey && getKey,
  perKey,
  priority: hasPriority ? getSize : undefined,
});

const build: Builder<Row, Options, AnyBody> = (work, { given, report }) =>
  fork(work, {
    ...getSelectors(given),
    maxParallelTasks: given.limit,
    retry: given.retry && { ...given.retry, releaseSlot: given.releaseSlot },
    timeoutMs: given.timeoutMs,
    limiter: given.sharedRate && createLimiter({ rates: [given.sharedRate] }),
    onError: report,
  });

function createLaws(given: Options): Law<Row>[] {
  const { limit, releaseSlot, sharedRate } = given;
  const { key, perKey, priority } = getSelectors(given);
  const rates = sharedRate ? [sharedRate] : [];
  return [
    laws.conservation(),
    laws.bound(limit, { key, perKey }),
    laws.noIdleSlot(limit, { key, perKey, rates, releaseSlot }),
    // Without priorities, a record that has a slot and waits for the limiter stays ahead of a key that is released.
    laws.order(
      key && sharedRate && !priority
        ? { per: ({ arrival }) => key(arrival.input) }
        : { key, perKey, priority },
    ),
    ...rates.map((rate) => laws.rate(rate)),
    ...(perKey?.rate ? [laws.rate(perKey.rate, { key })] : []),
    laws.isolation(),
    laws.quietEnd(),
  ];
}

const checkLaws = (given: fc.Arbitrary<Options>) =>
  checkFlow(build, {
    ...faultSettings,
    input: rowArbitrary,
    given,
    laws: createLaws,
    mayFailWith: isTimeoutFailure,
  });

describe('fork satisfies the laws', () => {
  it('with limits per key and priorities', () =>
    checkLaws(
      options.map((given) => ({ ...given, retry: undefined, timeoutMs: undefined, sharedRate: undefined })),
    ));

  it('with retries, timeouts and a shared rate too', () => checkLaws(options));
});

it('a started fork follows the priorities of send and setPriority', () =>
  checkFlow(
    (work, { given, after, note }) =>
      (source) =>
        new Observable((subscriber) => {
          const { limit, perKey, rate } = given;
          const flow = start(
            fork(work<Row>, { maxParallelTasks: limit, key: perKey && getKey, perKey, rate }),
          );
          for (const { atMs, id, priority } of given.changes)
            after(atMs, () => flow.setPriority(id, priority) && note(`priority ${id}`, priority));
          flow.output$.subscribe(subscriber);
          return source.subscribe({
            // The first priority may arrive when other records are already waiting.
            next: (row) => void flow.send(row, { id: row.id, priority: row.size - 1 || undefined }),
            complete: () => void flow.drain(),
          });
        }),
    {
      ...sampling,
      input: rowArbitrary,
      given: fc.record({
        limit: createPositiveIntegerArbitrary(3),
        perKey: perKeyArbitrary,
        rate: createOptionalArbitrary(rateArbitrary),
        changes: fc.array(
          fc.record({
            atMs: createMultipleOfTenArbitrary(0, 6),
            id: fc.nat(6),
            priority: fc.integer({ min: -1, max: 4 }),
          }),
        ),
      }),
      laws({ limit, perKey, rate }) {
        const key = perKey && getKey;
        return [
          laws.conservation(),
          laws.bound(limit, { key, perKey }),
          laws.noIdleSlot(limit, { key, perKey, rates: rate && [rate] }),
          laws.order({
            perKey,
            // Before the first priority, a record that waits for the rate in a slot stays ahead of other keys.
            per: key && rate && (({ arrival }) => key(arrival.input)),
            key,
            priority(row, moment, { notes }) {
              const change = notes.findLast(
                (note) => note.label === `priority ${row.id}` && happenedBy(note, moment),
              );
              return (change?.data as number | undefined) ?? row.size - 1;
            },
          }),
        ];
      },
    },
  ));
