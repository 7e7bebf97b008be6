import { memoryStore } from 'rx-activity/checkpoint';
import { describe, expect, it } from 'vitest';
import { collectValues } from '../support/index.ts';
import format1 from './format-1.json' with { type: 'json' };
import { JOBS, RICH } from './format-jobs.ts';

// Never regenerate the fixture: every later release must open it unchanged.
describe('a checkpoint of format 1', () => {
  const meta = { isFirstRun: true };
  const createResult = (chunk: number[], offset: number, isFirstRun = true) => ({
    chunk,
    offset,
    isFirstRun,
  });

  it.each<[keyof typeof format1, unknown[]]>([
    [
      'replayed',
      [
        [
          createResult([1, 2], 0),
          'fallback',
          createResult([4, 5], 0),
          createResult([6, 7], 2, false),
          createResult([8], 4),
          createResult([9], 0),
        ],
      ],
    ],
    ['truncated', [3]],
    [
      'live',
      [
        [
          { n: 1, common: RICH, meta, sender: undefined },
          { n: 2, common: RICH, meta, sender: undefined },
          { n: 3, common: [], meta, sender: 1 },
        ],
      ],
    ],
  ])('resumes all of its work: %s', async (key, outputs) => {
    const store = memoryStore();
    await (await store.open(key)).write(new Map(Object.entries(format1[key])));
    expect(await collectValues(JOBS[key]!(store, false))).toStrictEqual(outputs);
    expect((await store.open(key)).records.size).toBe(0);
  });
});
