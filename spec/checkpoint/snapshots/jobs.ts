// The jobs whose checkpoints the fixtures contain. They use only the API of the first release. Add jobs, but never
// change one: its definition and its input are part of what is stored.
import { fork, iterative, parallel, tryCatch, type Context, type Node } from 'rx-activity';
import {
  activity,
  event,
  outputPin,
  token,
  type ActionContext,
  type ActivityBuilder,
  type ContainerBuilder,
} from 'rx-activity/graph';
import type { Checkpoint } from 'rx-activity/checkpoint';
import { pipe, type OperatorFunction } from 'rxjs';

export interface JobContext {
  readonly checkpoint: Checkpoint;
  /** Logs one run of user code, and resolves after `turnCount` turns of the event loop. */
  readonly work: (label: string, ctx?: Pick<Context, 'provenance'>, turnCount?: number) => Promise<void>;
}

export interface Job {
  readonly source: 'replayed' | 'live';
  readonly inputs: readonly unknown[];
  /** Emitted once the work on `inputs` is idle. */
  readonly lateInput?: unknown;
  /** Whether the order of the outputs is specified. */
  readonly isOrdered: boolean;
  createOperator(context: JobContext): OperatorFunction<never, unknown>;
}

type JobDefinition = Omit<Job, 'source'>;

const ARRIVALS = [[1, 2, 3, 4, 5], [6], [7, 8, 9]];

/** Chunks take different times, so that they finish out of order. */
const createStep =
  ({ work }: JobContext) =>
  async (chunk: number[], ctx: Context) => {
    await work(`step ${chunk.join()}`, ctx, 1 + (chunk[0]! % 3) * 2);
    return `result ${chunk.join()}`;
  };

function* createModeJobs(): Generator<[string, JobDefinition]> {
  for (const kind of ['parallel', 'iterative'] as const) {
    for (const output of ['aggregate', 'each', 'ordered'] as const) {
      for (const mode of ['serial', 'interleave', 'reentrant'] as const) {
        const createOperator = (context: JobContext) => {
          const { checkpoint } = context;
          const options = {
            chunkSize: 2,
            output,
            interleave: mode === 'interleave',
            reentrant: mode === 'reentrant',
            checkpoint,
          };
          return kind === 'parallel'
            ? parallel(createStep(context), { ...options, maxConcurrency: 2 })
            : iterative(createStep(context), options);
        };
        const isOrdered = mode !== 'reentrant' && (output !== 'each' || kind === 'iterative');
        yield [`${kind}, ${output}, ${mode}`, { inputs: ARRIVALS, isOrdered, createOperator }];
      }
    }
  }
}

const defineJob = (createOperator: Job['createOperator'], inputs: unknown[] = ARRIVALS): JobDefinition => ({
  inputs,
  isOrdered: true,
  createOperator,
});

const createFailingStep = (context: JobContext) => async (chunk: number[], ctx: Context) => {
  const result = await createStep(context)(chunk, ctx);
  if (chunk[0]! % 4 === 2) throw new Error(`failed ${chunk[0]}`);
  return result;
};

const FEATURE_JOBS: Record<string, JobDefinition> = {
  'lazy arrivals': defineJob((context) =>
    parallel((arrival: number[]) => arrival.values(), createStep(context), {
      chunkSize: 2,
      maxConcurrency: 2,
      checkpoint: context.checkpoint,
    }),
  ),
  'ctx.final() in an async arrival': defineJob((context) =>
    iterative(
      async function* (arrival: number[]) {
        yield* arrival;
      },
      (chunk, ctx) => {
        if (chunk[0] === 3) ctx.final();
        return createStep(context)(chunk, ctx);
      },
      { checkpoint: context.checkpoint },
    ),
  ),
  'self-sends': defineJob(
    ({ checkpoint, work }) => {
      const node: Node<number[], number[], number[]> = iterative(
        async ([n]: number[], ctx) => {
          if (n! < 4) await Promise.all([ctx.send(node, [2 * n!]), ctx.send(node, [2 * n! + 1])]);
          await work(`step ${n}`, undefined, 2);
          return n!;
        },
        { interleave: true, checkpoint },
      );
      return node;
    },
    [[1]],
  ),
  onError: defineJob((context) =>
    parallel(createFailingStep(context), {
      maxConcurrency: 2,
      onError: (error) => String(error),
      checkpoint: context.checkpoint,
    }),
  ),
  tryCatch: {
    ...defineJob((context) =>
      tryCatch(iterative(createFailingStep(context), { checkpoint: context.checkpoint }), (error) =>
        String(error),
      ),
    ),
    isOrdered: false,
  },
  hooks: defineJob((context) =>
    iterative(createStep(context), {
      chunkSize: 2,
      onInitialize: (ctx) => context.work('initialize', ctx),
      onFinalize: (ctx) => context.work('finalize', ctx),
      checkpoint: context.checkpoint,
    }),
  ),
  'a slow node downstream': defineJob((context) =>
    pipe(
      iterative(createStep(context), { chunkSize: 2, output: 'each', checkpoint: context.checkpoint }),
      fork((result) => context.work(`save ${result}`, undefined, 4).then(() => result), {
        maxParallelTasks: 1,
      }),
    ),
  ),
};

const Int = token<number>('Int');
const Approved = event('Approved');
const BATCHES = [[1, 2, 3].map((n) => Int.of(n)), [4, 5].map((n) => Int.of(n))];

type CreateAction = (factor: number) => (c: ActionContext) => Promise<void>;

function defineGraphJob(
  build: (a: ActivityBuilder, createAction: CreateAction, context: JobContext) => unknown,
  lateInput?: unknown,
): JobDefinition {
  const createOperator = (context: JobContext) => {
    const createAction: CreateAction = (factor) => async (c) => {
      const values = c.tokens(Int);
      await context.work(`${c.provenance.node} ${values.join()}`, c, 1 + (values[0]! % 3) * 2);
      for (const value of values) c.output(Int, value * factor);
    };
    return activity('graph', (a) => void build(a, createAction, context), { checkpoint: context.checkpoint });
  };
  return { inputs: BATCHES, lateInput, isOrdered: false, createOperator };
}

const createBody = (createAction: CreateAction) => (b: ContainerBuilder) =>
  void b
    .inputPin(Int, (n) => n.flow('first'))
    .action('first', createAction(10), (n) => n.flow(Int, 'second').flow(Int, 'outside'))
    .action('second', createAction(10), (n) => n.flow(Int, outputPin(Int)))
    .outputPin(Int)
    .flow(Int, outputPin(Int));

const defineContainerJob = (
  addContainer: (a: ActivityBuilder, body: (b: ContainerBuilder) => void) => unknown,
) =>
  defineGraphJob((a, createAction) => {
    a.inputPin(Int, (n) => n.flow('container'))
      .action('outside', createAction(-1), (n) => n.flow(Int, outputPin(Int)))
      .outputPin(Int);
    addContainer(a, createBody(createAction));
  });

const GRAPH_JOBS: Record<string, JobDefinition> = {
  'graph with a join': defineGraphJob((a, createAction) =>
    a
      .inputPin(Int, (n) => n.flow('left').flow('right'))
      .action('left', createAction(10), (n) => n.flow(Int, 'join', { weight: 5 }))
      .action('right', createAction(100), (n) => n.flow(Int, 'join', { weight: 5 }))
      .action('join', createAction(-1), (n) => n.flow(Int, outputPin(Int)))
      .outputPin(Int),
  ),
  'graph with values': defineGraphJob((a, _, { work }) =>
    a
      .onInitialize(({ values }) => void values.set('sum', 0))
      .inputPin(Int, (n) => n.flow('each'))
      .iterative('each', Int, (b) =>
        b
          .inputPin(Int, (n) => n.flow('add'))
          .action(
            'add',
            async (c) => {
              const [value] = c.tokens(Int);
              await work(`add ${value}`, c, 2);
              c.values.set('sum', (c.values.get('sum') as number) + value!);
              c.output(Int, c.values.get('sum') as number);
            },
            (n) => n.flow(Int, outputPin(Int)),
          )
          .outputPin(Int)
          .flow(Int, outputPin(Int)),
      )
      .outputPin(Int),
  ),
  // One input, because the order of two timers that are due in the same millisecond is unspecified.
  'graph with a timer': {
    ...defineGraphJob((a, createAction) =>
      a
        .inputPin(Int, (n) => n.flow('before'))
        .action('before', createAction(10), (n) => n.flow(Int, 'timer'))
        .timeEvent('timer', 1, createAction(10), (n) => n.flow(Int, outputPin(Int)))
        .outputPin(Int),
    ),
    inputs: BATCHES.slice(0, 1),
  },
  'graph with an event': defineGraphJob(
    (a, createAction) =>
      a
        .inputPin(Int, (n) => n.flow('before'))
        .action('before', createAction(10), (n) => n.flow(Int, 'approval', { weight: 5 }))
        .acceptEvent('approval', Approved, createAction(10), (n) => n.flow(Int, outputPin(Int)))
        .outputPin(Int),
    Approved.of(),
  ),
  'graph with a fork': defineGraphJob((a, createAction) =>
    a
      .inputPin(Int, (n) => n.flow('fork'))
      .fork(
        'fork',
        Int,
        (b) =>
          b
            .inputPin(Int, (n) => n.flow('branch'))
            .action('branch', createAction(10), (n) => n.flow(Int, 'outside')),
        { maxParallelTasks: 2 },
      )
      .action('outside', createAction(-1), (n) => n.flow(Int, outputPin(Int)))
      .outputPin(Int),
  ),
  'graph with a structured node': defineContainerJob((a, body) => a.structured('container', body)),
  'graph with an iterative node': defineContainerJob((a, body) =>
    a.iterative('container', Int, body, { chunkSize: 2 }),
  ),
  'graph with an interleaved parallel node': defineContainerJob((a, body) =>
    a.parallel('container', Int, body, { maxConcurrency: 2, interleave: true }),
  ),
};

export const JOBS = new Map<string, Job>(
  [...createModeJobs(), ...Object.entries({ ...FEATURE_JOBS, ...GRAPH_JOBS })].flatMap(([name, definition]) =>
    (['replayed', 'live'] as const).map(
      (source) => [`${name}, ${source}`, { ...definition, source }] as const,
    ),
  ),
);
