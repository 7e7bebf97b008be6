import { readFileSync } from 'node:fs';
import { toMermaid, toPlantUml } from 'rx-activity/graph';
import { describe, expect, it } from 'vitest';
import { createBatchTotalsGraph } from '../../../examples/batch-totals/activities.ts';
import { createInterleavedResizeImagesGraph } from '../../../examples/resize-images/activities.ts';
import { SPECIAL_NAMES, createFullGraph, createNamedGraph } from './samples.ts';

// spec/integration/diagrams.spec.ts renders the output with Mermaid and PlantUML.
const resizeGraph = createInterleavedResizeImagesGraph({} as never);

describe('toPlantUml', () => {
  it('renders interleave and maxConcurrency on the container that encloses the body', () => {
    expect(toPlantUml(resizeGraph)).toContain(
      [
        'rectangle "Resize\\n<<parallel>> <<interleave>> [maxConcurrency=4]" as n2 #F6F8FA {',
        '  agent "Image\\n<<inputPin>>" as n3 #FFF8C5',
        '  storage "Resize one" as n4 #DDF4FF',
        '  agent "Resized\\n<<outputPin>>" as n5 #FFF8C5',
        '}',
      ].join('\n'),
    );
  });

  it('omits interleave and maxConcurrency if they are not set', () => {
    expect(toPlantUml(createBatchTotalsGraph({} as never))).toContain(
      '"Batch\\n<<iterative>> [chunkSize=25]"',
    );
  });
});

describe('toMermaid', () => {
  it('renders a graph with an interleaved container', () => {
    expect(toMermaid(resizeGraph)).toBe(`flowchart TB
  n1["Image<br>«inputPin»"]
  subgraph n2["Resize «parallel» «interleave» [maxConcurrency=4]"]
    n3["Image<br>«inputPin»"]
    n4("Resize one")
    n5["Resized<br>«outputPin»"]
  end
  n6("Save")
  n1 -->|"Image"| n2
  n2 -->|"Resized"| n6
  n3 -->|"Image"| n4
  n4 -->|"Resized"| n5
`);
  });

  it('matches the diagrams in the documentation', () => {
    const page = readFileSync(new URL('../../../docs/graphs.md', import.meta.url), 'utf8');
    for (const graph of [resizeGraph, createBatchTotalsGraph({} as never)])
      expect(page).toContain(toMermaid(graph));
  });
});

describe.for([toPlantUml, toMermaid])('diagram %#', (render) => {
  it.for([
    'Order [isLarge]',
    'Order [else]',
    'Order → Label',
    'Order {weight=2}',
    'on Approved, Waived',
    'after 60000 ms',
  ])('contains the label %s', (label) => expect(render(createFullGraph())).toContain(label));

  it('has the same statements for any names', () => {
    const renderWithoutLabels = (name: string) =>
      render(createNamedGraph(name)).replace(/"[^"\n]*"|(?<= : |^title ).*/gm, '');
    expect(
      SPECIAL_NAMES.filter((name) => renderWithoutLabels(name) !== renderWithoutLabels('plain')),
    ).toEqual([]);
  });

  it('escapes control characters', () => {
    expect(render(createNamedGraph('nul\0 bell\x07 half\ud800'))).toMatch(
      /nul\S+u0000 bell\S+u0007 half\S+ud800/,
    );
  });
});
