import { iterative, start, type Node } from 'rx-activity';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { activity, token } from 'rx-activity/graph';
import { describe, expect, it } from 'vitest';
import { collectValues } from '../../support/index.ts';
import { RecordingStore } from '../recording-store.ts';
import { CLASSES, createRows, FIXTURE_ROWS, JOBS, Money } from './fingerprint-jobs.ts';
import format1 from './format-1-fingerprints.json' with { type: 'json' };

class TextId extends Money {
  override toString() {
    return String(this.cents);
  }
}

class JsonId extends Money {
  toJSON() {
    return { id: this.cents };
  }
}

const UNREGISTERED_VALUES: [string, (n: number) => unknown][] = [
  ['an unregistered instance with toString', (n) => new TextId(n)],
  ['an unregistered instance with toJSON', (n) => new JsonId(n)],
];

describe.each(['array', 'iterator', 'graph'] as const)('replayed input (%s)', (name) => {
  const runJob = (...args: Parameters<typeof JOBS.array>) => collectValues(JOBS[name](...args));

  it.each<[string, (n: number) => unknown]>([
    ['a Temporal value', (n) => new Temporal.PlainDate(2027, 1, n)],
    ['an instance with #private state', (n) => new Money(n)],
    // A graph stores its tokens, so they must be registered.
    ...(name === 'graph' ? [] : UNREGISTERED_VALUES),
  ])('is rejected if %s has changed, and resumes if it has not', async (_, createValue) => {
    const options = { store: memoryStore(), classes: CLASSES };
    const createInput = (...numbers: number[]) => createRows(...numbers.map(createValue));
    await expect(runJob(createInput(1, 2, 3), { ...options, failingIndex: 2 })).rejects.toThrow(
      'step failed',
    );
    await expect(runJob(createInput(9, 2, 3), options)).rejects.toMatchObject({
      code: 'CHECKPOINT_INPUT_CHANGED',
    });
    expect(await runJob(createInput(1, 2, 3), options)).toContain(2);
  });

  it('is rejected if its state cannot be read, and loses no row once the class is registered', async () => {
    const store = memoryStore();
    const rows = createRows(0, 1, new Money(2), 3);
    await expect(runJob(rows, { store })).rejects.toMatchObject({
      code: 'CHECKPOINT_UNSTORABLE',
      message: expect.stringMatching(/Money has #private members.*Register its class/) as unknown,
    });
    expect((await runJob(rows, { store, classes: CLASSES })).slice(-2)).toEqual([2, 3]);
  });

  it('resumes from format 1, twice, with the fingerprints that it stored', async () => {
    const store = new RecordingStore();
    await store.overwriteRecords(format1[name]);
    // A graph stores its tokens, so its fixture has storable values only.
    const rows = name === 'graph' ? createRows(...[0, 1, 2, 3, 4].map((n) => new Money(n))) : FIXTURE_ROWS;
    await expect(runJob(rows, { store, classes: CLASSES, failingIndex: 4 })).rejects.toThrow('step failed');
    expect(store.records.header).toMatch(/^2:/);
    expect(await runJob(rows, { store, classes: CLASSES })).toContain(4);
    expect(store.records).toEqual({});
  });
});

describe('a Blob that is sent to an open replayed checkpoint', () => {
  const Value = token<unknown>('Value');
  const createOptions = () => ({
    checkpoint: durable({ store: memoryStore(), key: 'job', source: 'replayed' }),
  });

  it.each([
    ['iterative', () => iterative(() => undefined, createOptions())],
    [
      'activity',
      () =>
        activity(
          'graph',
          (a) => a.inputPin(Value, (n) => n.flow('use')).action('use', () => undefined),
          createOptions(),
        ),
    ],
  ])('rejects its send: %s', async (_, createNode) => {
    const flow = start(createNode() as Node<unknown[], unknown, unknown>, {
      errorLog: () => undefined,
    });
    await flow.send([Value.of(1)]);
    await expect(flow.send([Value.of(new Blob(['a']))])).rejects.toMatchObject({
      code: 'CHECKPOINT_UNSTORABLE',
    });
    flow.stop();
  });
});
