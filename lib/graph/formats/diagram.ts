import { GraphIndex, type Edge, type Vertex } from '../graph-index.ts';
import { getModel, type Graph } from '../graph.ts';
import { FLAGS, type NodeModel } from '../model.ts';

/** A node, with the lines of its children if it is a container. Ids are generated, so only `label` has user text. */
interface Shape {
  readonly id: string;
  readonly kind: NodeModel['kind'];
  readonly label: string;
  readonly childLines: readonly string[] | undefined;
}

/** The syntax of a diagram language. */
export interface DiagramSyntax {
  readonly lineBreak: string;
  /** Escapes one line of user text. */
  readonly escapeLine: (line: string) => string;
  readonly formatStereotype: (word: string) => string;
  readonly renderShape: (shape: Shape) => string[];
  readonly renderArrow: (from: string, to: string, isControl: boolean, label: string) => string;
  readonly renderDocument: (lines: readonly string[], title: string) => string[];
}

const DISPLAYED_LIMITS = ['maxConcurrency', 'maxParallelTasks', 'maxWaitMs', 'chunkSize'] as const;
/** The kinds that their shape identifies. */
const KINDS_WITHOUT_STEREOTYPE: readonly NodeModel['kind'][] = ['initial', 'action', 'final'];

export function renderDiagram(graph: Graph<never>, syntax: DiagramSyntax): string {
  const { lineBreak, escapeLine, formatStereotype } = syntax;
  const formatText = (raw: string): string => splitLines(raw).map(escapeLine).join(lineBreak);

  function renderVertex({ id, model: node, options, pins, children }: Vertex): string[] {
    const stereotypes = [
      ...(KINDS_WITHOUT_STEREOTYPE.includes(node.kind) ? [] : [node.kind]),
      ...FLAGS.filter((flag) => options[flag]),
    ];
    const limits = DISPLAYED_LIMITS.filter((limit) => options[limit] !== undefined);
    const annotations = [
      ...stereotypes.map(formatStereotype),
      ...limits.map((limit) => `[${limit}=${options[limit]}]`),
    ];
    return syntax.renderShape({
      id: `n${id}`,
      kind: node.kind,
      label: [...getCaption(node).map(formatText), annotations.join(' ')].filter(Boolean).join(lineBreak),
      childLines: pins && children.flatMap(renderVertex).map(indentLine),
    });
  }

  function renderEdge({ source, target, weight, model: flow }: Edge): string {
    const { type, guard, transform } = flow;
    const parts = [
      type !== undefined && formatText(type),
      guard !== undefined && `[${formatText(guard.name || 'guard')}]`,
      flow.else && '[else]',
      transform !== undefined && `→ ${formatText(transform.to)}`,
      weight !== 1 && `{weight=${weight}}`,
    ];
    const label = parts.filter(Boolean).join(' ');
    return syntax.renderArrow(`n${source.id}`, `n${target.id}`, type === undefined, label);
  }

  const { root, edges } = new GraphIndex(getModel(graph));
  const lines = [...root.children.flatMap(renderVertex), ...edges.map(renderEdge)];
  return `${syntax.renderDocument(lines, formatText(root.name)).join('\n')}\n`;
}

function getCaption(node: NodeModel): string[] {
  if (node.kind === 'initial') return [];
  if (!('name' in node)) return [node.type];
  if (node.kind === 'acceptEvent') return [node.name, `on ${node.events.join(', ')}`];
  if (node.kind === 'timeEvent') return [node.name, `after ${node.delayMs} ms`];
  return [node.name];
}

/** Splits `text` into lines, and replaces unprintable characters with Unicode escapes. */
function splitLines(text: string): string[] {
  const escapeCharacter = (character: string): string =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text
    .split(/\r\n|[\n\r\u0085\u2028\u2029]/)
    .map((line) => line.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, escapeCharacter));
}

/** Replaces every character that could be markup with `encode(codePoint)`. */
export function escapeMarkup(line: string, encode: (codePoint: number) => string): string {
  // Leading, trailing and repeated spaces would be trimmed or indent the text. `-` and `_` are safe within a word.
  const unsafePattern = /^ | $|(?<= ) |(?<![\p{L}\p{N}])[-_]|[-_](?![\p{L}\p{N}])|[^\p{L}\p{M}\p{N} ,_-]/gu;
  return line.replace(unsafePattern, (character) => encode(character.codePointAt(0)!));
}

export const indentLine = (line: string): string => `  ${line}`;
