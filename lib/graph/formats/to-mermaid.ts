import type { Graph } from '../graph.ts';
import type { NodeModel } from '../model.ts';
import { escapeMarkup, indentLine, renderDiagram, type DiagramSyntax } from './diagram.ts';

const BRACKETS: Readonly<Partial<Record<NodeModel['kind'], readonly [open: string, close: string]>>> = {
  initial: ['((', '))'],
  final: ['((', '))'],
  activityFinal: ['(((', ')))'],
  action: ['(', ')'],
  acceptEvent: ['>', ']'],
  timeEvent: ['>', ']'],
  decision: ['{', '}'],
  merge: ['{', '}'],
  join: ['[[', ']]'],
  split: ['[[', ']]'],
  dataStore: ['[(', ')]'],
};

const SYNTAX: DiagramSyntax = {
  lineBreak: '<br>',
  escapeLine,
  formatStereotype: (word) => `«${word}»`,
  renderShape({ id, kind, label, childLines }) {
    const [open, close] = BRACKETS[kind] ?? ['[', ']'];
    if (childLines === undefined) return [`${id}${open}"${label || ' '}"${close}`];
    // Mermaid reserves space for only one line of a subgraph title.
    return [`subgraph ${id}["${label.replaceAll(SYNTAX.lineBreak, ' ')}"]`, ...childLines, 'end'];
  },
  renderArrow: (from, to, isControl, label) =>
    `${from} ${isControl ? '-.->' : '-->'}${label && `|"${label}"|`} ${to}`,
  renderDocument: (lines) => ['flowchart TB', ...lines.map(indentLine)],
};

/** Renders a graph as a Mermaid flowchart. Control flows are dotted. */
export function toMermaid(graph: Graph<never>): string {
  return renderDiagram(graph, SYNTAX);
}

function escapeLine(line: string): string {
  // Mermaid matches formulas, `\n`, icons and its own placeholders after it decodes entities, so a zero-width
  // space is inserted into them.
  const separated = line.replace(/\$(?=\$)|\\(?=n)|:(?=fa-)|ﬂ(?=°)|¶(?=ß)/g, '$&\u200b');
  // Mermaid parses any line that contains `direction LR` as that statement, even within quotes.
  return escapeMarkup(separated, (codePoint) => `#${codePoint};`).replaceAll('direction', 'directio#110;');
}
