// Definitions in the layout of Stateflows, to check that each builder call has a direct equivalent.
import { parseForkConfig, start } from 'rx-activity';
import { activity, outputPin, token, toPlantUml } from 'rx-activity/graph';
import { EMPTY, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, flushTasks, ManualStep, createRange } from '../../support/index.ts';

const Record = token<{ amount: number }>('Record');
const Decimal = token<number>('Decimal');
const Image = token<string>('Image');

const createRecords = (amounts: number[]) => amounts.map((amount) => ({ amount }));
const sumAmounts = (records: { amount: number }[]) => records.reduce((sum, { amount }) => sum + amount, 0);

describe('batch totals', () => {
  it('are calculated 25 records at a time, and reported together', async () => {
    const reported: number[][] = [];
    const records = { load: async (_: AbortSignal) => createRecords(createRange(1, 60)) };
    // prettier-ignore
    const graph = activity('Totals', (a) => a
      .initial((initial) => initial.controlFlow('LoadRecords'))
      .action(
        'LoadRecords',
        async (c) => c.outputRange(Record, await records.load(c.signal)),
        (node) => node.flow(Record, 'Batch'))
      .iterative('Batch', Record, (nested) => nested
        .inputPin(Record, (pin) => pin.flow('CalculateBatch'))
        .action(
          'CalculateBatch',
          async (c) => c.output(Decimal, sumAmounts(c.tokens(Record))),
          (node) => node.flow(Decimal, outputPin(Decimal)))
        .outputPin(Decimal)
        .flow(Decimal, 'ReportBatch'),
        { chunkSize: 25 })
      .action('ReportBatch', async (c) => reported.push(c.tokens(Decimal))));
    await collectValues(EMPTY.pipe(graph));
    expect(reported).toEqual([[325, 950, 555]]);
  });

  it('with interleave, queue later arrivals without filling a partial chunk', async () => {
    const totals: number[] = [];
    let invocationCount = 0;
    // prettier-ignore
    const graph = activity('Totals', (a) => a
      .inputPin(Record, (pin) => pin.flow('Batch'))
      .iterative('Batch', Record, (nested) => nested
        .interleave()
        .inputPin(Record, (pin) => pin.flow('CalculateBatch'))
        .action('CalculateBatch', async (context) =>
          context.output(Decimal, totals[totals.push(sumAmounts(context.tokens(Record))) - 1]!),
          (action) => action.flow(Decimal, outputPin(Decimal)))
        .outputPin(Decimal),
        { chunkSize: 25, onFinalize: () => invocationCount++ }));
    const pages = [createRange(1, 30), createRange(31, 60)].map((amounts) =>
      createRecords(amounts).map(Record.of),
    );
    await collectValues(of(...pages).pipe(graph));
    expect([totals, invocationCount]).toEqual([[325, 140, 1075, 290], 1]);
  });
});

describe('images', () => {
  it('are resized concurrently, and saved together', async () => {
    const processor = new ManualStep<string, AbortSignal>();
    const saved: string[][] = [];
    const images = { load: async (_: AbortSignal) => ['a', 'b', 'c'] };
    // prettier-ignore
    const graph = activity('Images', (a) => a
      .initial((initial) => initial.controlFlow('LoadImages'))
      .action(
        'LoadImages',
        async (c) => c.outputRange(Image, await images.load(c.signal)),
        (node) => node.flow(Image, 'Resize'))
      .parallel('Resize', Image, (nested) => nested
        .inputPin(Image, (pin) => pin.flow('ResizeOne'))
        .action(
          'ResizeOne',
          async (c) => c.output(Image, await processor.step(c.tokens(Image)[0]!, c.signal)),
          (node) => node.flow(Image, outputPin(Image)))
        .outputPin(Image)
        .flow(Image, 'Save'),
        { chunkSize: 1 })
      .action('Save', async (c) => saved.push(c.tokens(Image))));
    const completion = collectValues(EMPTY.pipe(graph));
    await processor.finish('c', 'a', 'b');
    await completion;
    expect([processor.peak, saved]).toEqual([3, [['a', 'b', 'c']]]);
  });

  it('with interleave, share four slots between arrivals', async () => {
    const processor = new ManualStep<string, AbortSignal>();
    // prettier-ignore
    const graph = activity('Images', (a) => a
      .inputPin(Image, (pin) => pin.flow('Resize'))
      .parallel('Resize', Image, (nested) => nested
        .interleave()
        .inputPin(Image, (pin) => pin.flow('ResizeOne'))
        .action('ResizeOne', async (context) =>
          context.output(Image, await processor.step(context.tokens(Image)[0]!, context.signal)),
          (action) => action.flow(Image, outputPin(Image)))
        .outputPin(Image),
        { chunkSize: 1, maxConcurrency: 4 }));
    const completion = collectValues(of([...'abc'].map(Image.of), [...'def'].map(Image.of)).pipe(graph));
    await flushTasks();
    expect(processor.running).toEqual([...'abcd']);
    await processor.finishAll();
    await completion;
    expect([processor.peak, processor.started]).toEqual([4, [...'abcdef']]);
    expect(toPlantUml(graph)).toContain('<<interleave>> [maxConcurrency=4]');
  });
});

describe('a listener', () => {
  it('responds with 202, then calls a slow API and writes to a database in the background', async () => {
    const Request = token<number>('Request');
    const api = new ManualStep<number, AbortSignal>();
    const statusCodes: number[] = [];
    const rows: number[] = [];
    // prettier-ignore
    const listener = start(activity('Orders', (a) => a
      .inputPin(Request, (pin) => pin.flow('HttpResponse'))
      .action('HttpResponse', (c) => (statusCodes.push(202), c.forward(Request)), (node) => node.flow(Request, 'Fork'))
      .fork('Fork', Request, (branch) => branch
        .inputPin(Request, (pin) => pin.flow('HttpClient'))
        .action(
          'HttpClient',
          async (c) => c.output(Request, await api.step(c.tokens(Request)[0]!, c.signal)),
          (node) => node.flow(Request, 'DatabaseWriter'))
        .action('DatabaseWriter', (c) => rows.push(...c.tokens(Request))),
        parseForkConfig({ MaxParallelTasks: 8, MaxWaitTime: 30 }))));
    for (const id of createRange(1, 8)) await listener.send(Request.of(id));
    const ninth = listener.send(Request.of(9));
    await flushTasks();
    expect([statusCodes.length, api.running, rows]).toEqual([9, createRange(1, 8), []]);
    await api.finishAll();
    await ninth;
    await listener.drain();
    expect(rows).toEqual(createRange(1, 9));
  });
});
