import { activity, only, outputPin, token } from 'rx-activity/graph';
import { arbitraries, checkFlow, laws, type Law, type Work } from 'rx-activity/testing';
import { map, pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { expectViolation } from './expect-violation.ts';

const Id = token<number>('Id');

// prettier-ignore
const createGraph = (work: Work, maxConcurrency: number) => activity('import', (a) => a
  .inputPin(Id, (n) => n.flow('each'))
  .parallel('each', Id, (b) => b
    .inputPin(Id, (n) => n.flow('save'))
    .action('save', async (c) => c.outputRange(Id, await work(c.tokens(Id), c)), (n) => n
      .flow(Id, outputPin(Id)))
    .outputPin(Id)
    .flow(Id, outputPin(Id)), { maxConcurrency })
  .outputPin(Id));

const checkGraph = (maxConcurrency: number, laws: Law[]) =>
  checkFlow(
    (work) =>
      pipe(
        map((ids) => ids.map(Id.of)),
        createGraph(work, maxConcurrency),
        only(Id),
      ),
    {
      input: arbitraries.pages(3),
      maxInputs: 4,
      feeds: ['push', 'pull'],
      ...{ failures: true, unsubscribes: true, feedback: true, seed: 1, laws },
    },
  );

describe('checkFlow on a graph', () => {
  it('checks the laws', () =>
    checkGraph(2, [
      laws.conservation(),
      laws.bound(2),
      laws.order(),
      laws.outputOrder(),
      laws.provenance(),
      laws.isolation(),
      laws.quietEnd(),
    ]));

  it('detects a maxConcurrency above the bound', async () => {
    const { law, trace } = await expectViolation(checkGraph(3, [laws.bound(2)]));
    expect([law, trace.items.length]).toEqual(['bound', 3]);
  });
});
