import { join } from 'node:path';
import ts from 'typescript';
import { describe, expect, it } from 'vitest';
import { PROJECT_ROOT } from '../../examples/support/processes.ts';
import { createRange } from '../support/index.ts';

const PRELUDE = `
  import { parallel, start } from 'rx-activity';
  import { activity, event, only, outputPin, token, type ContainerBuilder, type Token } from 'rx-activity/graph';
  import { EMPTY, of, type Observable } from 'rxjs';
  const Count = token<number>('Count');
  const Label = token<string>('Label');
  const Approved = event<{ by: string }>('Approved');
  const noop = () => {};
  const counter = activity('job', (a) => a.inputPin(Count, (n) => n.flow(outputPin(Count))).outputPin(Count));
  /** Compiles only if the value has exactly this type. */
  declare const exactly: <T>() => <V>(value: V, ...same: 0 extends 1 & V ? [never] : [T, V] extends [V, T] ? [] : [never]) => void;
`;

const createActivitySource = (nodes: string) => `activity('job', (a) => a${nodes});`;
const formatMissingNode = (name: string) => `A flow targets '${name}', but no node has that name`;

/** Creates the source of a chain of `size` guarded actions, with every tenth in a container. */
function createChainSource(size: number, last = 'end'): string {
  const nodes = createRange(1, size).map((index) => {
    const outgoingFlow = `.flow(Count, '${index < size ? `n${index + 1}` : last}', { guard: (count) => count > 0 })`;
    return index % 10 === 0
      ? `.parallel('n${index}', Count, (b) => b.inputPin(Count, (n) => n.flow('inner${index}'))
           .action('inner${index}', (c) => c.forward(Count), (n) => n.flow(Count, outputPin(Count)))
           .outputPin(Count)${outgoingFlow})`
      : `.action('n${index}', (c) => c.output(Count, c.tokens(Count).length), (n) => n${outgoingFlow})`;
  });
  return createActivitySource(`.inputPin(Count, (n) => n.flow('n1'))${nodes.join('\n')}.final('end')`);
}

const REJECTED: Record<string, [code: string, message: string]> = {
  'a misspelt target of a control flow': [
    createActivitySource(`.initial((n) => n.controlFlow('laod')).action('load', noop)`),
    formatMissingNode('laod'),
  ],
  'a misspelt target of a pin': [
    createActivitySource(`.inputPin(Count, (n) => n.flow('smu')).action('sum', noop)`),
    formatMissingNode('smu'),
  ],
  'a misspelt target of an else flow': [
    createActivitySource(`.decision('d', Count, (n) => n.flow('a').elseFlow('B')).final('a').final('b')`),
    formatMissingNode('B'),
  ],
  'a misspelt target of a container': [
    createActivitySource(`.structured('s', (b) => b.controlFlow('edn')).final('end')`),
    formatMissingNode('edn'),
  ],
  'a misspelt target two containers deep': [
    createActivitySource(
      `.iterative('i', Count, (b) => b.structured('s', (s) => s.action('x', noop, (n) => n.flow(Count, 'y'))))`,
    ),
    formatMissingNode('y'),
  ],
  'a misspelt target in a body that is declared separately': [
    `const body = (b: ContainerBuilder) => b.controlFlow('svae');` +
      createActivitySource(`.parallel('p', Count, body).final('save')`),
    formatMissingNode('svae'),
  ],
  'a misspelt target at the end of 150 nodes': [createChainSource(150, 'edn'), formatMissingNode('edn')],
  'output of the wrong type': [
    createActivitySource(`.action('a', (c) => c.output(Count, 'one'))`),
    `Argument of type 'string' is not assignable to parameter of type 'number'`,
  ],
  'a range of the wrong type': [
    createActivitySource(`.action('a', (c) => c.outputRange(Count, c.tokens(Label)))`),
    `Argument of type 'string[]' is not assignable to parameter of type 'Iterable<number>'`,
  ],
  'a guard for the wrong type': [
    createActivitySource(
      `.inputPin(Count, (n) => n.flow('end', { guard: (label: string) => label !== '' })).final('end')`,
    ),
    `Type 'number' is not assignable to type 'string'`,
  ],
  'a transformation to the wrong type': [
    createActivitySource(
      `.inputPin(Count, (n) => n.flow('end', { transform: { to: Label, map: (count) => count } })).final('end')`,
    ),
    `Type 'number' is not assignable to type`,
  ],
  'a flow to the output pin of another type': [
    createActivitySource(`.action('a', noop, (n) => n.flow(Count, outputPin(Label))).outputPin(Label)`),
    `'OutputPin<string>' is not assignable to type 'OutputPin<number>'`,
  ],
  'a token with the wrong value type': [
    `Count.of('one');`,
    `'string' is not assignable to parameter of type 'number'`,
  ],
  'input that no pin accepts': [`of([Label.of('one')]).pipe(counter);`, `Token<string>`],
  'input that is not a token': [
    `void start(counter).send([1]);`,
    `Type 'number' is not assignable to type 'Token<number>'`,
  ],
  'interleave on an action': [
    createActivitySource(`.action('a', noop, (n) => n.interleave())`),
    `'interleave' does not exist`,
  ],
  'maxConcurrency on an iterative node': [
    createActivitySource(`.iterative('i', Count, (b) => b, { maxConcurrency: 2 })`),
    `'maxConcurrency' does not exist in type 'IterativeOptions'`,
  ],
};

const ACCEPTED: Record<string, string> = {
  'targets that are declared later, or in an inner or outer scope': createActivitySource(`
    .initial((n) => n.controlFlow('inner'))
    .structured('box', (b) => b.action('inner', noop, (n) => n.controlFlow('end')))
    .final('end')`),
  'computed names': `declare const name: string, index: number;
    ${createActivitySource(`.initial((n) => n.controlFlow(name).controlFlow(\`n\${index}\`)).final('n1')`)}
    ${createActivitySource(`.initial((n) => n.controlFlow('n1')).final(name)`)}`,
  'a graph that is built in a loop': `activity('job', (a) => {
    for (const name of ['a', 'b']) a.action(name, noop, (n) => n.controlFlow('end'));
    a.final('end');
  });`,
  'the types of tokens, guards, events and errors': createActivitySource(`
    .action('a', (c) => exactly<number[]>()(c.tokens(Count)), (n) => n
      .flow(Count, outputPin(Label), {
        guard: async (count) => (exactly<number>()(count), true),
        transform: { to: Label, map: async (count) => (exactly<number>()(count), 'one') },
      })
      .catch(RangeError, (error) => exactly<RangeError>()(error))
      .catch((error) => exactly<unknown>()(error)))
    .acceptEvent('wait', Approved, (c) => exactly<{ by: string }>()(c.event))
    .fork('f', Count, (b) => b, { key: (count) => exactly<number>()(count) })
    .outputPin(Label)`),
  'the output types': `
    exactly<Observable<Token<number>>>()(of([Count.of(1)], Approved.of({ by: 'me' })).pipe(counter));
    exactly<Observable<number>>()(EMPTY.pipe(counter, only(Count)));
    exactly<Promise<Token<number>[]>>()(start(counter).send(Count.of(1)));
    exactly<Observable<Token<number>[]>>()(of([Count.of(1)]).pipe(parallel(counter)));`,
};

const sources = [
  ...Object.values(REJECTED).map(([code]) => code),
  ...Object.values(ACCEPTED),
  createChainSource(50),
  createChainSource(150),
];
const getCasePath = (code: string) => join(PROJECT_ROOT, `case-${sources.indexOf(code)}.ts`);

function createProgram(): ts.Program {
  const config: unknown = ts.readConfigFile(join(PROJECT_ROOT, 'tsconfig.json'), (path) =>
    ts.sys.readFile(path),
  ).config;
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, PROJECT_ROOT);
  const texts = new Map(sources.map((code) => [getCasePath(code), PRELUDE + code]));
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => texts.get(path) ?? ts.sys.readFile(path);
  return ts.createProgram([...texts.keys()], options, host);
}

const program = createProgram();

function getErrors(code: string): string[] {
  const file = program.getSourceFile(getCasePath(code))!;
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
    ({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'),
  );
}

describe('the compiler', () => {
  it.for(Object.entries(ACCEPTED))('accepts %s', ([, code]) => expect(getErrors(code)).toEqual([]));

  it('needs type instantiations linear in the size of a graph', async ({ annotate }) => {
    function measureTypeCheck(size: number): { instantiations: number; ms: number } {
      const [before, startUsage] = [program.getInstantiationCount(), process.cpuUsage()];
      expect(getErrors(createChainSource(size))).toEqual([]);
      return {
        instantiations: program.getInstantiationCount() - before,
        ms: process.cpuUsage(startUsage).user / 1000,
      };
    }
    const [small, large] = [measureTypeCheck(50), measureTypeCheck(150)];
    await annotate(
      `150 nodes took ${Math.round(large.ms)} ms of CPU time and ${large.instantiations} instantiations`,
    );
    expect(large.instantiations).toBeLessThan(small.instantiations * 4);
  });

  it.for(Object.entries(REJECTED))('rejects %s with the expected message', ([, [code, message]]) => {
    expect(getErrors(code)).toEqual([expect.stringContaining(message)]);
  });
});
