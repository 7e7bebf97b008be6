import { describe, expect, it } from 'vitest';
import { startScript } from '../../examples/support/processes.ts';

const runExample = (...args: string[]) => startScript('examples/batch-totals/main.ts', args).waitForSuccess();

describe('the batch totals example', () => {
  it('reports one total for each 25 payments', async () => {
    expect(await runExample()).toBe('5 batches: 325.00, 950.00, 1575.00, 2200.00, 2210.00\n');
  });

  it('chunks each interleaved page separately, and reports all totals together', async () => {
    expect(await runExample('--interleave')).toBe(
      '6 batches: 325.00, 950.00, 555.00, 1825.00, 2450.00, 1155.00\n',
    );
  });
});
