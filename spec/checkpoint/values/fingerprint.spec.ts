import { describe, expect, it } from 'vitest';
import { computeFingerprint } from '../../../lib/checkpoint/values/fingerprint.ts';

const distinctValues = [
  ...[0, 1, -1, 0.5, 2 ** 32, 2 ** 53, NaN, Infinity, 1n, '', '1', 'é', '😀', true, false, null, undefined],
  ...[[], [[]], [0], [0, 0], [1, 2], [2, 1], [[1], 2], [1, [2]], ['ab', 'c'], ['a', 'bc'], ['a', 1]],
  ...[{}, { a: 1 }, { b: 1 }, { a: 1, b: 2 }, { a: 2, b: 1 }, { a: undefined }],
  ...[
    new Date(0),
    new Date(1),
    /a/,
    /a/g,
    new URL('https://example.com/a'),
    new URL('https://example.com/b'),
  ],
  ...[
    new Set(),
    new Set([1]),
    new Set([1, 4]),
    new Set([2, 3]),
    new Map(),
    new Map([[1, 2]]),
    new Map([[2, 1]]),
  ],
  ...[
    new Uint8Array(0),
    new Uint8Array(1),
    new Uint8Array([1]),
    new Uint8Array([1]).buffer,
    new ArrayBuffer(1),
  ],
  ...[new Blob(['a']), new Blob(['ab']), new File([], 'a'), new File([], 'b')],
];

describe('fingerprint', () => {
  it('returns distinct 32-bit values for distinct data', () => {
    const fingerprints = distinctValues.map((value) => computeFingerprint(value));
    expect(new Set(fingerprints).size).toBe(distinctValues.length);
    expect(fingerprints.map((fingerprint) => fingerprint >>> 0)).toEqual(fingerprints);
  });

  it('is the one that format version 1 stores', () => {
    expect([computeFingerprint(1), computeFingerprint('a', 7), computeFingerprint(distinctValues)])
      .toMatchInlineSnapshot(`
      [
        62778876,
        364711728,
        3240145156,
      ]
    `);
  });

  it('collides no more than chance on similar rows', () => {
    const fingerprints = Array.from({ length: 50_000 }, (_, n) =>
      computeFingerprint([n % 250, Math.floor(n / 250)]),
    );
    expect(new Set(fingerprints).size).toBeGreaterThan(49_995);
  });

  class Row {
    id = 1;
    onDone = () => undefined;
  }
  const shared = { n: 1 };

  it.each([
    ['key order', { a: 1, b: 2 }, { b: 2, a: 1 }],
    ['classes and functions', new Row(), { id: 1 }],
    ['the order of a Set', new Set([1, 'a']), new Set(['a', 1])],
    ['the order of a Map', new Map(Object.entries({ a: 1, b: 2 })), new Map(Object.entries({ b: 2, a: 1 }))],
    ['sharing', [shared, shared], [{ n: 1 }, { n: 1 }]],
    ['the rest of a buffer', Buffer.from([9, 1, 9]).subarray(1, 2), new Uint8Array([1])],
  ])('ignores %s', (_, one, other) => {
    expect(computeFingerprint(one)).toBe(computeFingerprint(other));
  });

  it('chains in order', () => {
    expect(computeFingerprint('b', computeFingerprint('a'))).not.toBe(
      computeFingerprint('a', computeFingerprint('b')),
    );
    expect(computeFingerprint('b', computeFingerprint('a'))).not.toBe(
      computeFingerprint('b', computeFingerprint('c')),
    );
  });

  it.each<[string, (leaf: number) => unknown]>([
    ['a cycle', (leaf) => ((ring) => Object.assign(ring, { next: { ring } }))({ leaf })],
    ['great depth', (leaf) => Array.from({ length: 50_000 }).reduce((inner) => [inner], leaf)],
    ['2^100 paths', (leaf) => Array.from({ length: 100 }).reduce((inner) => [inner, inner], leaf)],
    [
      'parts that throw',
      (leaf) => {
        const { proxy, revoke } = Proxy.revocable({}, {});
        revoke();
        return Object.defineProperty({ leaf, proxy, s: Symbol() }, 'bad', {
          enumerable: true,
          get: () => BigInt('x'),
        });
      },
    ],
  ])('detects a change within %s', (_, build) => {
    expect(computeFingerprint(build(1))).toBe(computeFingerprint(build(1)));
    expect(computeFingerprint(build(1))).not.toBe(computeFingerprint(build(2)));
  });
});
