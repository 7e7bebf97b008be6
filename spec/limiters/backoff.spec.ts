import { createBackoff, DefinitionError } from 'rx-activity';
import { expect, it, onTestFinished, vi } from 'vitest';

it.each([
  [undefined, [500, 1000, 2000, 30_000]],
  [{ baseMs: 10, maxMs: 25 }, [10, 20, 25, 25]],
  [{ maxMs: 100 }, [100, 100, 100, 100]],
  [{ baseMs: 60_000 }, [60_000, 60_000, 60_000, 60_000]],
])('with %o, returns delays from half of %o to all of it', (options, bounds) => {
  const random = vi.spyOn(Math, 'random');
  onTestFinished(() => random.mockRestore());
  const getDelays = () => [1, 2, 3, 5000].map(createBackoff(options));
  random.mockReturnValue(1);
  expect(getDelays()).toEqual(bounds);
  random.mockReturnValue(0);
  expect(getDelays()).toEqual(bounds.map((bound) => bound / 2));
});

it.each([{ baseMs: 0 }, { maxMs: Infinity }, { baseMs: 10, maxMs: 5 }, { base: 10 }])(
  'rejects %o',
  (options) => {
    expect(() => createBackoff(options)).toThrow(DefinitionError);
  },
);
