// The jobs that the specs interrupt, in a process or in a page. Each logs its progress.
import { fork, iterative, parallel, pull, type Context } from 'rx-activity';
import { durable, type CheckpointStore } from 'rx-activity/checkpoint';
import { activity, outputPin, token } from 'rx-activity/graph';
import { lastValueFrom, of, tap, type Observable } from 'rxjs';

export const KEY = 'job';
export const PARTITION_COUNT = 600;
export const PARTITIONS_PER_PAGE = 10;
export const CONCURRENCY = 4;

export type Entry =
  | { readonly type: 'ready' | 'initialized' | 'completed' }
  | { readonly type: 'ran'; readonly first: number; readonly id: string }
  | { readonly type: 'accepted'; readonly page: number }
  | { readonly type: 'output' | 'failed'; readonly text: string };

export interface JobOptions {
  /** `undefined` for a run without a checkpoint. */
  readonly store: CheckpointStore | undefined;
  readonly log: (entry: Entry) => void;
  /** The page at which a live source resumes. */
  readonly firstPage: number;
  /** The second half of the partitions waits for it. */
  readonly gate?: Promise<unknown> | undefined;
}

const CHUNK_SIZE = 3;
const PAGE_SIZE = PARTITIONS_PER_PAGE * CHUNK_SIZE;
const createRange = (from: number, length: number) => Array.from({ length }, (_, n) => from + n);

/** Preserves the types that JSON would lose. */
const formatValue = (value: unknown) =>
  JSON.stringify(value, function (this: Record<string, unknown>, key) {
    const part = this[key];
    return typeof part === 'bigint' ? `${part}n` : part instanceof Date ? `Date ${part.getTime()}` : part;
  });

function createJobParts({ store, log, firstPage, gate }: JobOptions, source: 'live' | 'replayed') {
  return {
    options: {
      chunkSize: CHUNK_SIZE,
      checkpoint: store && durable({ store, key: KEY, source }),
      onInitialize: () => log({ type: 'initialized' }),
    },
    // Some runs are delayed, so that runs finish out of order and during writes.
    body: async (chunk: number[], { provenance }: Pick<Context, 'provenance'>) => {
      const first = chunk[0]!;
      log({ type: 'ran', first, id: provenance.id });
      if (gate && first >= (PARTITION_COUNT * CHUNK_SIZE) / 2) await gate;
      if (first % 7 < 2) await new Promise((resolve) => setTimeout(resolve, first % 4));
      return { chunk, at: new Date(first), square: BigInt(first) ** 2n };
    },
    *pages(this: void) {
      for (
        let page = source === 'live' ? firstPage : 0;
        page * PAGE_SIZE < PARTITION_COUNT * CHUNK_SIZE;
        page++
      ) {
        yield createRange(page * PAGE_SIZE, PAGE_SIZE);
        log({ type: 'accepted', page });
      }
    },
    deliver: (value: unknown) => log({ type: 'output', text: formatValue(value) }),
  };
}

export const JOBS = {
  aggregate(jobOptions) {
    const { options, body, deliver } = createJobParts(jobOptions, 'replayed');
    return of(createRange(0, PARTITION_COUNT * CHUNK_SIZE)).pipe(
      parallel(body, { ...options, maxConcurrency: CONCURRENCY }),
      tap(deliver),
    );
  },
  streamed(jobOptions) {
    const { options, body, pages, deliver } = createJobParts(jobOptions, 'replayed');
    return pull(pages()).pipe(
      iterative(body, { ...options, interleave: true, output: 'each' }),
      fork((value) => new Promise((resolve) => setTimeout(resolve)).then(() => deliver(value))),
    );
  },
  live(jobOptions) {
    const { options, body, pages, deliver } = createJobParts(jobOptions, 'live');
    return pull(pages()).pipe(
      parallel(body, { ...options, maxConcurrency: CONCURRENCY, interleave: true, output: 'each' }),
      fork(deliver),
    );
  },
  ordered(jobOptions) {
    const { options, body, deliver } = createJobParts(jobOptions, 'replayed');
    return of(createRange(0, PARTITION_COUNT * CHUNK_SIZE)).pipe(
      parallel(body, { ...options, maxConcurrency: CONCURRENCY, output: 'ordered' }),
      tap(deliver),
    );
  },
  graph(jobOptions) {
    const { options, body, deliver } = createJobParts(jobOptions, 'replayed');
    const { checkpoint, ...container } = options;
    const [Item, Result, Report] = [
      token<number>('Item'),
      token<unknown>('Result'),
      token<unknown>('Report'),
    ];
    // Each result both crosses out at once, and joins the container's aggregate.
    const graph = activity(
      'job',
      (a) =>
        a
          .inputPin(Item, (n) => n.flow('each'))
          .parallel(
            'each',
            Item,
            (b) =>
              b
                .inputPin(Item, (n) => n.flow('work'))
                .action(
                  'work',
                  async (c) => c.output(Result, await body(c.tokens(Item), c)),
                  (n) => n.flow(Result, outputPin(Result)).flow(Result, 'one'),
                )
                .outputPin(Result)
                .flow(Result, 'all'),
            { ...container, maxConcurrency: CONCURRENCY },
          )
          .action(
            'one',
            (c) => c.outputRange(Report, c.tokens(Result)),
            (n) => n.flow(Report, outputPin(Report)),
          )
          .action(
            'all',
            (c) => c.output(Report, c.tokens(Result)),
            (n) => n.flow(Report, outputPin(Report)),
          )
          .outputPin(Report),
      { checkpoint },
    );
    return of(createRange(0, PARTITION_COUNT * CHUNK_SIZE).map(Item.of)).pipe(
      graph,
      tap(({ value }) => deliver(value)),
    );
  },
} satisfies Record<string, (jobOptions: JobOptions) => Observable<unknown>>;

export type JobName = keyof typeof JOBS;

export async function runJob(name: JobName, jobOptions: JobOptions) {
  jobOptions.log({ type: 'ready' });
  try {
    await lastValueFrom<unknown, unknown>(JOBS[name](jobOptions), { defaultValue: undefined });
    jobOptions.log({ type: 'completed' });
  } catch (error) {
    jobOptions.log({ type: 'failed', text: `${(error as { code?: string }).code} ${String(error)}` });
  }
}
