import { activity, outputPin, type HandlerContext } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import {
  runToCompletion,
  createEmitBody,
  createThrower,
  Int,
  subscribeToGraph,
  OtherError,
  SomeError,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
let handled: string[];
beforeEach(() => {
  recorder = new GraphRecorder();
  handled = [];
});

const createHandler = (label: string) => (error: unknown, c: HandlerContext) =>
  handled.push(`${label}: ${(error as Error).message} from ${c.origin} at ${c.protectedNode}`);
const emitMessage = (error: Error, c: HandlerContext) => c.output(Text, error.message);

describe('a handler on an action', () => {
  const createFailingGraph = (error: Error, classes: (new () => Error)[]) =>
    activity('job', (a) =>
      a
        .initial((n) => n.controlFlow('faulty'))
        .action('faulty', createThrower(error), (n) =>
          classes.forEach((type) => n.catch(type, createHandler(type.name))),
        ),
    );

  it.for([
    ['of that class', new Error('boom'), [Error], 'Error'],
    ['of a subclass', new SomeError('boom'), [Error], 'Error'],
    ['of the most specific class, declared last', new SomeError('boom'), [Error, SomeError], 'SomeError'],
    ['of the most specific class, declared first', new SomeError('boom'), [SomeError, Error], 'SomeError'],
  ] as const)('catches an error %s', async ([, error, classes, label]) => {
    await runToCompletion(createFailingGraph(error, [...classes]));
    expect(handled).toEqual([`${label}: boom from faulty at faulty`]);
  });

  it('does not catch an unrelated error, which ends the instance unwrapped', async () => {
    const error = new OtherError('boom');
    const run = await subscribeToGraph(createFailingGraph(error, [SomeError]));
    expect(run.error).toBe(error);
    expect(handled).toEqual([]);
  });

  it("completes the action with its earlier output and the handler's output", async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('faulty'))
          .action(
            'faulty',
            recorder.createRecordingBody(createEmitBody('before'), createThrower(new Error('boom'))),
            (n) => n.catch(Error, emitMessage).flow(Text, 'last').controlFlow('last'),
          )
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.getTexts('last')).toEqual([['before', 'boom']]);
  });

  it('catches the error of a guard on its control flow, which then carries no control', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('faulty'))
          .action('faulty', recorder.recordFiring, (n) =>
            n
              .controlFlow('end', { guard: createThrower(new Error('boom')) })
              .catch(Error, createHandler('own')),
          )
          .final('end'),
      ),
    );
    expect([handled, run.state]).toEqual([['own: boom from faulty at faulty'], 'open']);
  });

  it('rejects only the token for which a guard threw', async () => {
    const guard = async (value: number) => value !== 2 || createThrower(new Error('two'))();
    const graph = activity('job', (a) =>
      a
        .initial((n) => n.controlFlow('gen'))
        .action('gen', createEmitBody(1, 2, 3), (n) =>
          n.flow(Int, outputPin(Int), { guard }).catch(createHandler('own')),
        )
        .outputPin(Int),
    );
    expect(await runToCompletion(graph)).toEqual([1, 3]);
    expect(handled).toEqual(['own: two from gen at gen']);
  });

  it('with no class catches a thrown value that is not an Error', async () => {
    const thrown: unknown[] = [];
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('faulty'))
          .action('faulty', createThrower(undefined), (n) =>
            n.catch(Error, createHandler('class')).catch((e) => thrown.push(e)),
          ),
      ),
    );
    expect([thrown, handled]).toEqual([[undefined], []]);
  });
});

describe('a handler on a container', () => {
  it('receives the origin of the error', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('main'))
          .structured('main', (b) =>
            b
              .initial((n) => n.controlFlow('faulty'))
              .action('faulty', createThrower(new Error('boom')))
              .catch(Error, createHandler('box')),
          ),
      ),
    );
    expect(handled).toEqual(['box: boom from faulty at main']);
  });

  it('catches the error of a nested guard', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('main'))
          .structured('main', (b) =>
            b
              .initial((n) => n.controlFlow('first'))
              .action('first', recorder.recordFiring, (n) =>
                n.controlFlow('second', { guard: createThrower(new Error('foo')) }),
              )
              .action('second', recorder.recordFiring)
              .catch(Error, createHandler('box')),
          ),
      ),
    );
    expect([handled, recorder.firingOrder]).toEqual([['box: foo from first at main'], ['first']]);
  });

  it("stops the failing branch, and adds the handler's output to the container's", async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) =>
            b
              .initial((n) => n.controlFlow('faulty'))
              .action(
                'faulty',
                recorder.createRecordingBody(createEmitBody(42), createThrower(new OtherError('test'))),
                (n) => n.flow(Int, 'behind'),
              )
              .action('behind', recorder.recordFiring)
              .catch(Error, emitMessage)
              .catch(SomeError, (_, c) => c.output(Text, 'specific'))
              .outputPin(Text)
              .flow(Text, 'last'),
          )
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual(['faulty', 'last']);
    expect(recorder.getTexts('last')).toEqual([['test']]);
  });

  it.for([
    ['alone', [], ['boom']],
    ['after what the action had emitted directly to the pin', ['test'], ['test', 'boom']],
  ] as const)('emits its output %s', async ([, emitted, expected]) => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) =>
            b
              .initial((n) => n.controlFlow('faulty'))
              .action(
                'faulty',
                recorder.createRecordingBody(createEmitBody(...emitted), createThrower(new Error('boom'))),
                (n) => n.flow(Text, outputPin(Text)),
              )
              .catch(Error, emitMessage)
              .outputPin(Text)
              .flow(Text, 'last'),
          )
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.getTexts('last')).toEqual([expected]);
  });

  it('does not cancel the other branches or skip finalization', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured(
            'box',
            (b) =>
              b
                .initial((n) => n.controlFlow('slow').controlFlow('faulty'))
                .action(
                  'slow',
                  recorder.createRecordingBody(recorder.createWait('slow'), createEmitBody(1)),
                  connectOutputPin,
                )
                .action('faulty', createThrower(new Error('boom')))
                .catch(createHandler('box'))
                .outputPin(Int)
                .flow(Int, outputPin(Int)),
            recorder.hooks,
          )
          .outputPin(Int),
      ),
    );
    expect([handled.length, recorder.getAbortStates('slow'), recorder.hookCounts]).toEqual([
      1,
      [false],
      '1/0',
    ]);
    await recorder.release('slow');
    expect([run.getOutputs(), recorder.hookCounts]).toEqual([[1], '1/1']);
  });

  it.for(['parallel', 'iterative', 'fork'] as const)(
    'of kind %s does not cancel the other partitions',
    async (kind) => {
      const graph = activity('job', (a) => {
        a.inputPin(Int, (n) => n.flow('each')).outputPin(Int);
        a[kind]('each', Int, (b) =>
          b
            .inputPin(Int, (n) => n.flow('work'))
            .action(
              'work',
              (c) => (c.tokens(Int)[0] === 2 ? createThrower(new Error('two'))() : c.forward(Int)),
              connectOutputPin,
            )
            .catch((_, c) => c.output(Int, -c.tokens(Int)[0]!))
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        );
      });
      expect(new Set(await runToCompletion(graph, [1, 2, 3]))).toEqual(new Set([1, -2, 3]));
    },
  );

  const createNestedGraph = (inner: (error: Error, c: HandlerContext) => unknown) =>
    activity('job', (a) =>
      a
        .initial((n) => n.controlFlow('outer'))
        .structured('outer', (outer) =>
          outer
            .initial((n) => n.controlFlow('inner'))
            .structured('inner', (b) =>
              b
                .initial((n) => n.controlFlow('faulty'))
                .action('faulty', createThrower(new SomeError('boom')))
                .catch(Error, inner),
            )
            .catch(SomeError, createHandler('outer')),
        ),
    );

  it('takes precedence over an outer handler with a more specific class', async () => {
    await runToCompletion(createNestedGraph(createHandler('inner')));
    expect(handled).toEqual(['inner: boom from faulty at inner']);
  });

  it('propagates its own error to the next outer handler', async () => {
    await runToCompletion(createNestedGraph(createThrower(new SomeError('again'))));
    expect(handled).toEqual([expect.stringMatching(/^outer: again from \w+ at outer$/)]);
  });
});

describe('an unhandled error', () => {
  it('aborts the siblings, is propagated when they have ended, and skips finalization', async () => {
    const error = new Error('boom');
    const run = await subscribeToGraph(
      activity(
        'job',
        (a) =>
          a
            .initial((n) => n.controlFlow('slow').controlFlow('faulty'))
            .action('slow', recorder.createRecordingBody(recorder.createWait('slow')), (n) =>
              n.controlFlow('behind'),
            )
            .action('behind', recorder.recordFiring)
            .action('faulty', recorder.createRecordingBody(createThrower(error))),
        recorder.hooks,
      ),
    );
    expect([recorder.getAbortStates('slow'), run.state]).toEqual([[true], 'open']);
    await recorder.release('slow');
    expect([run.error, recorder.countFirings('behind'), recorder.hookCounts]).toEqual([error, 0, '1/0']);
  });

  it.for(['onInitialize', 'onFinalize'])('in %s fails the instance, with no output', async (hook) => {
    const error = new Error('boom');
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured(
            'box',
            (b) =>
              b
                .inputPin(Int, (n) => n.flow(outputPin(Int)))
                .outputPin(Int)
                .flow(Int, outputPin(Int)),
            { [hook]: createThrower(error) },
          )
          .outputPin(Int),
      ),
    );
    await run.sendValues(1);
    expect([run.error, run.getOutputs()]).toEqual([error, []]);
  });
});
