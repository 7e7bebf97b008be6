import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Mermaid } from 'mermaid';
import type { Browser, Page } from 'playwright-core';
import { activity, toMermaid, toPlantUml, type Graph } from 'rx-activity/graph';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import {
  createBatchTotalsGraph,
  createInterleavedBatchTotalsGraph,
} from '../../examples/batch-totals/activities.ts';
import {
  createInterleavedResizeImagesGraph,
  createResizeImagesGraph,
} from '../../examples/resize-images/activities.ts';
import { launchChromium } from '../../examples/support/chromium.ts';
import { findProgram, PROJECT_ROOT, runCommand } from '../../examples/support/processes.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { getModel } from '../../lib/graph/graph.ts';
import { GraphIndex } from '../../lib/graph/graph-index.ts';
import {
  SPECIAL_NAMES,
  createFullGraph,
  createNamedGraph,
  createCrossingGraph,
} from '../graph/formats/samples.ts';

declare const mermaid: Mermaid;

const examples = [
  createResizeImagesGraph,
  createInterleavedResizeImagesGraph,
  createBatchTotalsGraph,
  createInterleavedBatchTotalsGraph,
];
const regularGraphs: Graph<never>[] = [
  createFullGraph(),
  createCrossingGraph(),
  activity('Nothing', (a) => a),
  ...examples.map((build) => build({} as never)),
];
const plainNameGraph = createNamedGraph('PLAIN');
const graphs = [...regularGraphs, plainNameGraph, ...SPECIAL_NAMES.map(createNamedGraph)];

let browser: Browser;
let page: Page;

beforeAll(async () => {
  browser = await launchChromium();
  page = await browser.newPage({ offline: true });
  await page.addScriptTag({ path: join(PROJECT_ROOT, 'node_modules/mermaid/dist/mermaid.min.js') });
});

afterAll(() => browser.close());

/** Renders all graphs in one JVM process, which exits with an error on any syntax error. */
async function renderWithPlantUml(): Promise<string[]> {
  findProgram('dot', 'graphviz');
  const { path, remove } = createTempDirectory();
  try {
    const files = graphs.map((_, index) => join(path, `${index}.puml`));
    graphs.forEach((graph, index) => writeFileSync(files[index]!, toPlantUml(graph)));
    await runCommand(findProgram('plantuml', 'plantuml'), [
      '-tsvg',
      '-charset',
      'UTF-8',
      '-nometadata',
      ...files,
    ]);
    return files.map((file) => readFileSync(file.replace(/puml$/, 'svg'), 'utf8'));
  } finally {
    remove();
  }
}

function renderWithMermaid(): Promise<string[]> {
  return page.evaluate(async (sources) => {
    // The loosest level, so that the test checks our escaping and not Mermaid's sanitizer.
    mermaid.initialize({ startOnLoad: false, securityLevel: 'loose' });
    const svgs: string[] = [];
    for (const source of sources) svgs.push((await mermaid.render(`d${svgs.length}`, source)).svg);
    return svgs;
  }, graphs.map(toMermaid));
}

describe.for([
  { tool: 'PlantUML', render: renderWithPlantUml, labels: 'text', arrows: 'path[id*="n"]' },
  { tool: 'Mermaid', render: renderWithMermaid, labels: 'text', arrows: '.flowchart-link' },
])('$tool', ({ render, labels, arrows }) => {
  let svgs: string[];
  beforeAll(async () => void (svgs = await render()));

  /** Reads the rendered diagram. Whitespace is removed because the tools wrap and pad lines differently. */
  const inspectDiagram = (graph: Graph<never>) =>
    page.evaluate(
      ({ svg, labels, arrows }) => {
        const svgDocument = new DOMParser().parseFromString(svg, 'text/html');
        const text = [...svgDocument.querySelectorAll(labels)].map(({ textContent }) => textContent).join('');
        return {
          text: text.replace(/[\s\u200b]/g, ''),
          arrows: svgDocument.querySelectorAll(arrows).length,
          markup: svgDocument.querySelectorAll(
            'a, b, i, em, strong, code, li, h1, hr, img, image, script, math, [text-decoration], [font-style], tspan[font-weight]',
          ).length,
        };
      },
      { svg: svgs[graphs.indexOf(graph)]!, labels, arrows },
    );
  const removeWhitespace = (text: string) => text.replace(/\s/g, '');

  it.for(regularGraphs.map((graph) => [getModel(graph).name, graph] as const))(
    'renders every node and flow of %s',
    async ([, graph]) => {
      const { verticesByName, edges } = new GraphIndex(getModel(graph));
      const actual = await inspectDiagram(graph);
      for (const name of verticesByName.keys()) expect(actual.text).toContain(removeWhitespace(name));
      expect(actual.arrows).toBe(edges.length);
    },
  );

  it('renders interleaving and the concurrency limit', async () => {
    expect((await inspectDiagram(regularGraphs[0]!)).text).toMatch(
      /(<<|«)interleave(>>|»)\[maxConcurrency=4]/,
    );
  });

  it.for(SPECIAL_NAMES)('renders %j as plain text', async (name) => {
    const expected = await inspectDiagram(plainNameGraph);
    const actual = await inspectDiagram(graphs.at(SPECIAL_NAMES.indexOf(name) - SPECIAL_NAMES.length)!);
    expect(expected.text).toContain('PLAIN[PLAIN]');
    expect(actual).toEqual({
      ...expected,
      text: expected.text.replaceAll('PLAIN', () => removeWhitespace(name)),
    });
  });
});
