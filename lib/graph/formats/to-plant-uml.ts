import type { Graph } from '../graph.ts';
import type { NodeModel } from '../model.ts';
import { escapeMarkup, renderDiagram, type DiagramSyntax } from './diagram.ts';

// PlantUML's activity syntax supports only nested blocks, so arbitrary flows need its general-purpose elements.
const ELEMENTS: Readonly<Record<NodeModel['kind'], readonly [keyword: string, color: string]>> = {
  initial: ['circle', '#24292F'],
  final: ['circle', '#FFFFFF'],
  activityFinal: ['circle', '#8C959F'],
  inputPin: ['agent', '#FFF8C5'],
  outputPin: ['agent', '#FFF8C5'],
  action: ['storage', '#DDF4FF'],
  acceptEvent: ['queue', '#FBEFFF'],
  timeEvent: ['queue', '#FBEFFF'],
  decision: ['usecase', '#EAEEF2'],
  merge: ['usecase', '#EAEEF2'],
  join: ['card', '#EAEEF2'],
  split: ['card', '#EAEEF2'],
  dataStore: ['database', '#EAEEF2'],
  structured: ['rectangle', '#F6F8FA'],
  parallel: ['rectangle', '#F6F8FA'],
  iterative: ['rectangle', '#F6F8FA'],
  fork: ['rectangle', '#F6F8FA'],
};

const STYLE = [
  'skinparam shadowing false',
  'skinparam defaultTextAlignment center',
  'skinparam ArrowColor #57606A',
  'skinparam AgentBorderColor #57606A',
  'skinparam InterfaceBorderColor #57606A',
  'skinparam QueueBorderColor #57606A',
  'skinparam UsecaseBorderColor #57606A',
];

const SYNTAX: DiagramSyntax = {
  lineBreak: '\\n',
  escapeLine,
  formatStereotype: (word) => `<<${word}>>`,
  renderShape({ id, kind, label, childLines }) {
    const [keyword, color] = ELEMENTS[kind];
    const element = `${keyword} "${label || ' '}" as ${id} ${color}`;
    return childLines?.length ? [`${element} {`, ...childLines, '}'] : [element];
  },
  renderArrow: (from, to, isControl, label) =>
    `${from} ${isControl ? '..>' : '-->'} ${to}${label && ` : ${label}`}`,
  renderDocument: (lines, title) => ['@startuml', `title ${title}`, ...STYLE, ...lines, '@enduml'],
};

/** Renders a graph as PlantUML text. Control flows are dashed. */
export function toPlantUml(graph: Graph<never>): string {
  return renderDiagram(graph, SYNTAX);
}

function escapeLine(line: string): string {
  // PlantUML matches these two sequences after it decodes escapes, so a zero-width space is inserted into them.
  const separated = line.replace(/\\(?=t)|~(?=@start)/g, '$&\u200b');
  return escapeMarkup(
    separated,
    (codePoint) => `<U+${codePoint.toString(16).toUpperCase().padStart(4, '0')}>`,
  );
}
