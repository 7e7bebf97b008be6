import * as fc from 'fast-check';
import { iterative, parallel } from 'rx-activity';
import { durable } from 'rx-activity/checkpoint';
import { arbitraries, checkFlow, happenedBy, laws } from 'rx-activity/testing';
import { defer, ignoreElements, mergeAll } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { expectViolation } from './expect-violation.ts';

const options = { input: arbitraries.pages(3), maxInputs: 3, seed: 1, runs: 15 };

describe('crashes', () => {
  it('occur before and after every write, and repeatedly', async () => {
    const found = new Set<string>();
    const processCounts = new Set<number>();
    await checkFlow(
      (_work, { store, note }) =>
        () =>
          defer(async () => {
            const session = await store.open('job');
            note('found', [...session.records.keys()].join(''));
            for (const name of 'abc') await session.write(new Map([[name, '']]));
          }).pipe(ignoreElements()),
      {
        ...options,
        crashes: 'live',
        laws: [
          {
            name: 'records',
            check({ notes, crashes, runs }) {
              const startedWrites = runs.filter(
                (run) => run.step === 'store.write' && happenedBy(run.started, crashes[0] ?? run.started),
              );
              if (crashes.length === 1 && notes.length === 2)
                found.add(`${startedWrites.length} begun, found ${notes[1]!.data as string}`);
              processCounts.add(crashes.length + 1);
            },
          },
        ],
      },
    );
    expect([...found].sort()).toEqual([
      '1 begun, found ',
      '1 begun, found a',
      '2 begun, found a',
      '2 begun, found ab',
      '3 begun, found ab',
      '3 begun, found abc',
    ]);
    expect(Math.max(...processCounts)).toBeGreaterThan(3);
  });

  it('lose the accepted input of a live source, unless there is a checkpoint', async () => {
    const check = (isDurable: boolean) =>
      checkFlow(
        (work, { store }) =>
          iterative(work, {
            checkpoint: isDurable
              ? durable({ store, key: 'job', source: 'live', acknowledge: 'onEmit' })
              : undefined,
          }),
        { ...options, runs: 30, crashes: 'live', laws: [laws.resume()] },
      );
    const { message } = await expectViolation(check(false));
    expect(message).toContain('[[0]] is emitted without the crash, but was lost with it');
    expect(message).toMatch(/input 0 +=*! +crashed/);
    await check(true);
  });

  it('restore copies of records, which match their inputs', () =>
    checkFlow(
      (work, { store }) => parallel(work, { checkpoint: durable({ store, key: 'job', source: 'live' }) }),
      {
        ...options,
        input: fc.array(fc.record({ id: fc.uuid(), at: fc.date({ noInvalidDate: true }) }), { maxLength: 2 }),
        feeds: ['send'],
        crashes: 'live',
        laws: [laws.resume(), laws.conservation(), laws.provenance(), laws.isolation()],
      },
    ));

  it('violate laws.resume if they cause an extra output', async () => {
    const check = checkFlow(
      (_work, { store }) =>
        () =>
          defer(async () => {
            const session = await store.open('job');
            await session.write(new Map([['begun', '']]));
            return ['done', ...session.records.keys()];
          }).pipe(mergeAll()),
      { ...options, crashes: 'replayed', laws: [laws.resume()] },
    );
    await expect(check).rejects.toThrow('"begun" was emitted, but is not without the crash');
  });
});
