import { runInNewContext } from 'node:vm';
import { describe, expect, it } from 'vitest';
import { createRegistry, type Classes } from '../../../lib/checkpoint/values/classes.ts';
import { computeFingerprint } from '../../../lib/checkpoint/values/fingerprint.ts';
import { createStateReader } from '../../../lib/checkpoint/values/hidden-state.ts';

class Money {
  #cents;
  constructor(cents: number) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}
class Price extends Money {
  currency = 'EUR';
}
class Deposit {
  amount = 1;
}
class Withdrawal {
  amount = 1;
}
const secrets = new WeakMap<object, number>();
class Secret {
  getValue() {
    return secrets.get(this);
  }
}

const CLASSES = {
  Deposit,
  Withdrawal,
  Money: { class: Money, encode: (money: Money) => money.cents, decode: (cents: number) => new Money(cents) },
};

function getFingerprint(value: unknown, classes: Classes = {}, initialClasses = classes) {
  const tags = Array.from(createRegistry(initialClasses).values(), ({ tag }) => tag);
  return computeFingerprint({ rows: [value] }, 0, createStateReader(createRegistry(classes), tags));
}

const createDistinctValues = () => [
  ...[1, 2].flatMap((n) => [
    new Temporal.Instant(BigInt(n)),
    new Temporal.PlainDate(2027, 1, n),
    new Temporal.PlainTime(n),
    new Temporal.PlainDateTime(2027, 1, n),
    new Temporal.PlainYearMonth(2027, n),
    new Temporal.PlainMonthDay(1, n),
    new Temporal.ZonedDateTime(BigInt(n), 'UTC'),
    new Temporal.Duration(n),
    new Money(n),
    new Error(String(n)),
  ]),
  new Temporal.ZonedDateTime(1n, 'Europe/Berlin'),
  new Temporal.PlainDate(2027, 1, 1, 'hebrew'),
  '2027-01-01',
  new Deposit(),
  new Withdrawal(),
  { amount: 1 },
];

describe('fingerprint version 2', () => {
  it('distinguishes Temporal values, errors and registered classes, and is equal for equal values', () => {
    const getAll = () => createDistinctValues().map((value) => getFingerprint(value, CLASSES));
    expect(new Set(getAll()).size).toBe(createDistinctValues().length);
    expect(getAll()).toEqual(getAll());
  });

  it('is the one that format 2 stores', () => {
    expect(getFingerprint(createDistinctValues(), CLASSES)).toMatchInlineSnapshot(`498330505`);
  });

  it('equals version 1 for values without hidden state', () => {
    const values = [
      ...[{}, [], Object.create(null) as object, { onDone() {} }, new Deposit(), new (class Marker {})()],
      ...[new Map([[1, 2]]), new Set([1]), new Date(0), /a/, Buffer.from('a'), new ArrayBuffer(1)],
      ...[new URL('https://example.com'), new URLSearchParams('a=1'), new DataView(new ArrayBuffer(1))],
      runInNewContext('({ list: [1], empty: {}, map: new Map() })'),
    ] as unknown[];
    expect(getFingerprint(values)).toBe(computeFingerprint({ rows: [values] }));
  });

  it.each<[string, unknown]>([
    ['Money has #private members', new Money(1)],
    ['Price has #private members', new Price(1)],
    ['Secret has no enumerable data', new Secret()],
    ['an object has no enumerable data', { [Symbol('id')]: 1 }],
    ['Blob has', new Blob(['a'])],
    ['File has', new File(['a'], 'a.txt')],
    ['Headers has', new Headers({ a: '1' })],
    ['Promise has the internal state', Promise.resolve(1)],
    ['Number has the internal state', Object(1)],
  ])('throws: %s', (message, value) => {
    expect(() => getFingerprint(value)).toThrow(message);
  });

  it('accepts a stateless class that is registered, but not a bare one with #private members', () => {
    expect(getFingerprint(new Secret(), { Secret })).not.toBe(getFingerprint({}));
    expect(() => getFingerprint(new Money(1), { Money })).toThrow('#private members');
  });

  it('applies a later registration only to values that it would otherwise reject', () => {
    expect(getFingerprint(new Deposit(), CLASSES, {})).toBe(getFingerprint(new Deposit()));
    expect(getFingerprint(new Money(1), CLASSES, {})).toBe(getFingerprint(new Money(1), CLASSES));
  });
});
