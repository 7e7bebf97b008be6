import { activity, event, outputPin, token } from 'rx-activity/graph';

export const Order = token<number>('Order');
export const Label = token<string>('Label');
const Approved = event('Approved');
const Waived = event('Waived');

export const noop = () => {};
const isLarge = (amount: number) => amount > 100;

/** Creates a graph with every node kind and every option that JSON supports. */
export const createFullGraph = () =>
  activity(
    'Everything',
    (a) =>
      a
        .initial((n) => n.controlFlow('Open?'))
        .decision('Open?', (n) => n.controlFlow('Deadline', { guard: () => true }).elseFlow('Abort'))
        .timeEvent('Deadline', 60_000, undefined, (n) => n.controlFlow('Done'))
        .inputPin(Order, (n) => n.flow('Size'))
        .decision('Size', Order, (n) => n.flow('Approval', { guard: isLarge }).elseFlow('Accepted'))
        .acceptEvent(
          'Approval',
          [Approved, Waived],
          (c) => c.forward(Order),
          (n) => n.flow(Order, 'Accepted'),
        )
        .merge('Accepted', (n) => n.flow(Order, 'Copy'))
        .split('Copy', (n) =>
          n.flow(Order, 'History').flow(Order, 'Price').flow(Order, 'Mail').flow(Order, 'Pack'),
        )
        .dataStore('History', (n) => n.flow(Order, 'Audit', { weight: 2 }))
        .action('Audit', noop, (n) => n.reentrant().waitForAny().catch(RangeError, noop).catch(noop), {
          maxConcurrency: 2,
          retry: { count: Infinity, delayMs: (attempt) => attempt, when: () => true },
          timeoutMs: 500,
        })
        .parallel(
          'Price',
          Order,
          (b) =>
            b
              .interleave()
              .inputPin(Order, (n) => n.flow(outputPin(Label), { transform: { to: Label, map: String } }))
              .outputPin(Label)
              .flow(Label, 'Both'),
          {
            maxConcurrency: 4,
            chunkSize: 2,
            rate: { limit: 5, perMs: 10 },
            onInitialize: noop,
            onFinalize: noop,
          },
        )
        .iterative('Pack', Order, (b) =>
          b
            .inputPin(Order, (n) => n.flow('Wrap'))
            .structured('Wrap', (s) => s.reentrant().inputPin(Order).catch(TypeError, noop))
            .controlFlow('Both'),
        )
        .fork('Mail', Order, (b) => b.inputPin(Order, (n) => n.flow('Send')).action('Send', noop), {
          maxParallelTasks: 3,
          maxWaitMs: 30_000,
          maxQueued: Infinity,
          overflow: 'dropOldest',
          output: 'ordered',
          window: 10,
          asyncContext: 'sender',
          key: (amount) => amount % 2,
          perKey: { maxParallelTasks: 2, rate: { limit: 5, perMs: 100 }, maxQueued: Infinity },
          meta: (amount) => ({ amount }),
          retry: { count: 2, delayMs: 5, releaseSlot: true },
          onError: noop,
        })
        .join('Both', (n) => n.flow(Label, outputPin(Label)))
        .outputPin(Label)
        .final('Done')
        .activityFinal('Abort')
        .catch(SyntaxError, noop),
    { onInitialize: noop, errorLog: noop },
  );

/** Creates a graph with flows that are hard to lay out: crossings and container self-loops. */
export const createCrossingGraph = () =>
  activity('Tangled', (a) =>
    a
      .initial((n) => n.controlFlow('Outer').controlFlow('Deep'))
      .structured('Outer', (outer) =>
        outer
          .waitForAny()
          .initial((n) => n.controlFlow('Inner'))
          .structured('Inner', (inner) =>
            inner.action('Deep', noop, (n) =>
              n.waitForAny().controlFlow('Deep').controlFlow('Outer').controlFlow('Empty'),
            ),
          )
          .controlFlow('Deep')
          .controlFlow('Outer'),
      )
      .structured('Empty', (empty) => empty),
  );

/** Text that is significant in a diagram language, HTML or JavaScript. */
export const SPECIAL_NAMES = [
  'say "hi" & \'bye\'',
  'a[0] (b) {c} <d> |e|',
  '"]; x --> y; z["',
  'two\nlines',
  'crlf\r\nend',
  'x\n@enduml\n@startuml',
  '~@startuml',
  '!define n1 n2',
  'x\n!include missing.puml',
  '%date() %%{init: {"theme": "dark"}}%%',
  '%% a comment',
  "' a comment /' too '/",
  '<b>bold</b> <color:red>red</color>',
  '<script>document.title = 1</script>',
  '<<interleave>>',
  'one<br>line <br/>',
  'ﬂ°°65¶ß',
  ' padded ',
  '**bold** __under__ //lean// --struck-- ~~wave~~ `code`',
  '[[target label]] [label](target)',
  '$$x^2$$ $name',
  '&amp; &#65; #65; #quot; <U+0041>',
  'C:\\new\\table\\right\\',
  '= heading',
  '* item',
  '# one',
  '1. one',
  '----',
  '| a | b |',
  'fa:fa-car <&heart> <$sprite>',
  'end',
  'subgraph',
  'direction LR',
  'direction\nLR',
  'www.example.invalid a@example.invalid',
  'style n1 fill:#f00;',
  'click n1 call run()',
  'snake_case_name and kebab-case-name',
  'Zażółć 日本語 🙂',
  '__proto__',
  'constructor',
];

/** Uses `name` for the activity, an action, a container, a type and a guard. */
export function createNamedGraph(name: string) {
  const Type = token<number>(name);
  const guard = Object.defineProperty(() => true, 'name', { value: name });
  const container: string = `${name} ${name}`;
  return activity(name, (a) =>
    a
      .inputPin(Type, (n) => n.flow(container, { guard }))
      .structured(container, (s) =>
        s
          .inputPin(Type, (n) => n.flow(name))
          .action(
            name,
            (c) => c.forward(Type),
            (n) => n.flow(Type, outputPin(Type)),
          )
          .outputPin(Type)
          .flow(Type, outputPin(Type)),
      )
      .outputPin(Type),
  );
}
