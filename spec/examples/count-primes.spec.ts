import { describe, expect, it } from 'vitest';
import { startScript } from '../../examples/support/processes.ts';

const EXAMPLE = 'examples/count-primes/on-threads.ts';

describe('counting primes on threads', () => {
  it('prints the expected count, and exits', async () => {
    expect(await startScript(EXAMPLE, ['1000000']).waitForSuccess()).toBe('78498 primes below 1000000\n');
  });

  it('rejects a limit that is not a number', async () => {
    const { code, stderr } = await startScript(EXAMPLE, ['many']).exited;
    expect([code, stderr]).toEqual([2, 'The limit must be a non-negative integer, but it is "many"\n']);
  });
});
