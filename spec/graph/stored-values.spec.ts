import { activity, type ActionContext, type GraphContext } from 'rx-activity/graph';
import { EMPTY, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { stopWhenIdle, RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createPendingPromise,
  createRange,
  useVirtualClock,
} from '../support/index.ts';
import { Int, GraphRecorder } from './scenarios/graph-recorder.ts';

type Values = Map<string, unknown>;
type Update = (values: Values) => unknown;

/** Runs `slow` and `fast` concurrently, stops while `slow` is still running, and resumes. */
async function resumeOverlap(slow: Update, fast: Update, initial: [string, unknown][] = []) {
  const store = new RecordingStore();
  const calls: string[] = [];
  let entries: unknown;
  const createGraph = (isFirstRun: boolean) =>
    activity(
      'g',
      (a) =>
        a
          .initial((n) => n.controlFlow('slow').controlFlow('fast'))
          .action('slow', ({ values }) => (slow(values), isFirstRun && createPendingPromise()))
          .action(
            'fast',
            ({ values }) => (calls.push('fast'), fast(values)),
            (n) => n.controlFlow('after'),
          )
          .action('after', () => calls.push(isFirstRun ? 'after, first run' : 'after')),
      {
        checkpoint: store.createCheckpoint(),
        onInitialize: ({ values }) => initial.forEach(([key, value]) => values.set(key, value)),
        onFinalize: ({ values }) => (entries = [...values]),
      },
    );
  await stopWhenIdle(recordNotifications(EMPTY.pipe(createGraph(true))));
  await collectValues(EMPTY.pipe(createGraph(false)));
  expect(store.records).toEqual({});
  return { entries, calls };
}

describe('after a restart, overlapping firings have changed values once', () => {
  const add = (amount: number) => (values: Values) =>
    values.set('total', ((values.get('total') as number) ?? 0) + amount);

  it('with set, and neither waits for the other', async () => {
    expect(await resumeOverlap(add(10), add(20))).toEqual({
      entries: [['total', 30]],
      calls: ['fast', 'after, first run'],
    });
  });

  it('and the repeated firing reads what it read before', async () => {
    const sequenceNumbers: unknown[] = [];
    const recordSequenceNumber = (values: Values) => sequenceNumbers.push(add(1)(values).get('total'));
    await resumeOverlap(recordSequenceNumber, recordSequenceNumber);
    expect(sequenceNumbers).toEqual([1, 2, 1]);
  });

  it('on different keys', async () => {
    const { entries } = await resumeOverlap(add(10), (values) => values.set('other', 1));
    expect(entries).toEqual([
      ['other', 1],
      ['total', 10],
    ]);
  });

  it('by mutation, and the faster firing commits with the slower', async () => {
    const push = (item: string) => (values: Values) =>
      (values.getOrInsert('list', []) as string[]).push(item);
    expect(await resumeOverlap(push('slow'), push('fast'))).toEqual({
      entries: [['list', ['slow', 'fast']]],
      calls: ['fast', 'fast', 'after'],
    });
  });

  it('by mutation in one, and by replacement in the other', async () => {
    const getList = (values: Values) => values.get('list') as string[];
    const { entries } = await resumeOverlap(
      (values) => getList(values).push('slow'),
      (values) => values.set('list', [...getList(values), 'fast']),
      [['list', []]],
    );
    expect(entries).toEqual([['list', ['slow', 'fast']]]);
  });

  it('and neither waits if both only read an object', async () => {
    const read = (values: Values) => values.get('settings');
    expect((await resumeOverlap(read, read, [['settings', {}]])).calls).toEqual(['fast', 'after, first run']);
  });
});

const pushOne = (list: unknown) => (list as number[]).push(1);

it.each<[string, Update, unknown]>([
  [
    'set',
    (values) => values.set('new', 1),
    [
      ['list', []],
      ['new', 1],
    ],
  ],
  [
    'getOrInsert',
    (values) => values.getOrInsert('new', 1),
    [
      ['list', []],
      ['new', 1],
    ],
  ],
  [
    'getOrInsertComputed',
    (values) => values.getOrInsertComputed('new', (key) => key),
    [
      ['list', []],
      ['new', 'new'],
    ],
  ],
  ['delete', (values) => values.delete('list'), []],
  ['clear', (values) => values.clear(), []],
  ['get', (values) => pushOne(values.get('list')), [['list', [1]]]],
  ['getOrInsert of a present key', (values) => pushOne(values.getOrInsert('list', [])), [['list', [1]]]],
  ['values', (values) => values.values().forEach(pushOne), [['list', [1]]]],
  ['entries', (values) => values.entries().forEach(([, list]) => pushOne(list)), [['list', [1]]]],
  ['forEach', (values) => values.forEach(pushOne), [['list', [1]]]],
  ['its iterator', (values) => pushOne(new Map(values).get('list')), [['list', [1]]]],
])('stores a change made through %s', async (_, update, expected) => {
  const { entries, calls } = await resumeOverlap(() => {}, update, [['list', []]]);
  expect([entries, calls]).toEqual([expected, ['fast', 'after, first run']]);
});

it.each([
  ['in another order', 1],
  ['in other groups', 2],
])('applies the changes of a partition once if its firings are repeated %s', async (_, weight) => {
  const store = new RecordingStore();
  const recorder = new GraphRecorder();
  let total: unknown;
  const add = ({ values }: GraphContext, amount: number) =>
    values.set('total', ((values.get('total') as number) ?? 0) + amount);
  const amounts = [1, 2, 4, 8];
  const run = (isFirstRun: boolean) => {
    const graph = activity(
      'g',
      (a) =>
        void a
          .inputPin(Int, (n) => n.flow('each').flow('outside'))
          .action(
            'outside',
            recorder.createRecordingBody(recorder.createWait('outside'), (c) => add(c, 1000)),
          )
          .parallel('each', Int, (b) => {
            b.inputPin(Int, (n) => amounts.forEach((amount) => n.flow(`emit ${amount}`)))
              .merge('merge', (n) => n.flow(Int, 'add', { weight }))
              .action('add', (c) => c.tokens(Int).forEach((amount) => add(c, amount)));
            for (const amount of amounts) {
              b.action(
                `emit ${amount}`,
                recorder.createRecordingBody(recorder.createWait(`${isFirstRun} ${amount}`), (c) =>
                  c.output(Int, amount),
                ),
                (n) => n.flow(Int, 'merge'),
              );
            }
          }),
      { checkpoint: store.createCheckpoint(), onFinalize: ({ values }) => (total = values.get('total')) },
    );
    return recordNotifications(of(Int.of(0)).pipe(graph));
  };
  const first = run(true);
  await flushTasks();
  await recorder.release('true 1', 'true 2', 'outside');
  await stopWhenIdle(first);
  run(false);
  await flushTasks();
  await recorder.release('false 8', 'false 1', 'false 4', 'false 2');
  expect(total).toBe(1015);
});

it('tracks every method of Map', async () => {
  let untracked: unknown;
  await resumeOverlap(
    () => {},
    (values) => {
      untracked = Reflect.ownKeys(Map.prototype).filter((name) => {
        const member: unknown = Reflect.get(values, name);
        return typeof member === 'function' && member === Reflect.get(Map.prototype, name);
      });
    },
  );
  expect(untracked).toEqual(['constructor']);
});

it('encodes each value a constant number of times, for any number of concurrent partitions', async () => {
  async function countEncodings(rowCount: number): Promise<number> {
    let count = 0;
    const createValue = () => ({
      get isDone() {
        return ++count > 0;
      },
    });
    const storeRow = async (c: ActionContext) => void c.values.set(`row ${c.tokens(Int)[0]}`, createValue());
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .parallel('each', Int, (b) => b.inputPin(Int, (n) => n.flow('mark')).action('mark', storeRow), {
            maxConcurrency: 8,
          }),
      { checkpoint: new RecordingStore().createCheckpoint() },
    );
    await collectValues(of(createRange(1, rowCount).map(Int.of)).pipe(graph));
    return count;
  }
  const [small, large] = [await countEncodings(50), await countEncodings(400)];
  expect([small > 0, large]).toEqual([true, small * 8]);
});

it.each(['parallel', 'fork'] as const)(
  'does not count the wait for a shared object against timeoutMs of a %s',
  async (kind) => {
    const clock = useVirtualClock();
    const recorder = new GraphRecorder();
    const push = ({ values }: GraphContext, item: string) =>
      (values.getOrInsert('list', []) as string[]).push(item);
    let list: unknown;
    const graph = activity(
      'g',
      (a) => {
        a.inputPin(Int, (n) => n.flow('slow').flow('each')).action(
          'slow',
          recorder.createRecordingBody((c) => push(c, 'slow'), recorder.createWait('slow')),
        );
        a[kind](
          'each',
          Int,
          (b) => void b.inputPin(Int, (n) => n.flow('fast')).action('fast', (c) => push(c, 'fast')),
          { timeoutMs: 10 },
        );
      },
      {
        checkpoint: new RecordingStore().createCheckpoint(),
        onFinalize: ({ values }) => (list = values.get('list')),
      },
    );
    const result = recordNotifications(of(Int.of(1)).pipe(graph));
    await clock.advance(100);
    await recorder.release('slow');
    await flushTasks();
    expect([result.state, (list as string[]).toSorted()]).toEqual(['completed', ['fast', 'slow']]);
  },
);
