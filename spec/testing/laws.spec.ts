// The clauses of the laws that only a modified ctx or a false report can violate.
import { fork, parallel, transaction, tryCatch, type PartitionContext } from 'rx-activity';
import { arbitraries, checkFlow, laws } from 'rx-activity/testing';
import { describe, expect, it } from 'vitest';

type ContextOverride = (ctx: PartitionContext<number[]>, first: PartitionContext<number[]>) => object;

const copyContext = ({ provenance, input, common, signal }: PartitionContext<number[]>) => ({
  provenance,
  input,
  common,
  signal,
});

describe('provenance', () => {
  const check = (override: ContextOverride, chunkSize = 2) =>
    checkFlow(
      (work) => {
        let first: PartitionContext<number[]> | undefined;
        return parallel(
          (chunk: number[], ctx: PartitionContext<number[]>) => {
            first ??= copyContext(ctx) as PartitionContext<number[]>;
            return work(chunk, { ...copyContext(ctx), ...override(ctx, first) });
          },
          { chunkSize, retry: { count: 1 }, onError: () => undefined },
        );
      },
      {
        input: arbitraries.pages(3),
        maxInputs: 3,
        failures: true,
        laws: [laws.provenance({ chunkSize: 2 })],
        seed: 1,
      },
    );

  it('holds for the real ctx', () => check(() => ({})));

  it('is violated by a different chunk size', () =>
    expect(check(() => ({}), 1)).rejects.toThrow('has 1 token, not 2'));

  it.each<[string, ContextOverride]>([
    ['as its ctx.input', (_, { input }) => ({ input })],
    ['from another arrival in its ctx.common', (_, { input }) => ({ common: input })],
    ['has the offset 0, not 2', ({ provenance }) => ({ provenance: { ...provenance, offset: 0 } })],
    ['has the same id as', ({ provenance }) => ({ provenance: { ...provenance, id: 'one' } })],
    [
      'got another id when it ran again',
      ({ provenance }) => ({ provenance: { ...provenance, id: `${provenance.id} ${provenance.attempt}` } }),
    ],
  ])('reports "%s"', (message, override) => expect(check(override)).rejects.toThrow(message));
});

describe('isolation', () => {
  const options = { laws: [laws.isolation()], seed: 1 };

  it('is violated by metadata shared between runs', async () => {
    const check = checkFlow((work) => {
      let last = {};
      return fork((id, ctx) => {
        ctx.updateMeta(() => last);
        const result = work(id, ctx);
        last = ctx.meta;
        return result;
      });
    }, options);
    await expect(check).rejects.toThrow('work(1) sees the metadata of work(0)');
  });

  it('is violated by a transaction shared between inputs', async () => {
    const handle = {};
    const db = { transaction: async (body: (handle: object) => Promise<unknown>) => body(handle) };
    await expect(checkFlow((work) => transaction(db, work), options)).rejects.toThrow(
      'work(1) has the transaction of work(0)',
    );
  });
});

describe('conservation', () => {
  const check = (chunkReports: number, arrivalReports: number) =>
    checkFlow(
      (work, { report }) => {
        const createReporter = (times: number) => (error: unknown, input: unknown) => {
          for (let time = 0; time < times; time++) report(error, input);
        };
        const node = parallel((chunk: number[]) => work(chunk), {
          onError: createReporter(chunkReports),
          maxFailures: 1,
        });
        return tryCatch(node, createReporter(arrivalReports));
      },
      { input: arbitraries.pages(), failures: true, laws: [laws.conservation()], seed: 1 },
    );

  it('allows an arrival to fail after one of its chunks was reported', () => check(1, 1));

  it.each([
    [2, 1],
    [1, 2],
  ])('is violated by %i reports of a chunk and %i of its arrival', (chunk, arrival) =>
    expect(check(chunk, arrival)).rejects.toThrow(/was reported \d times/),
  );
});
