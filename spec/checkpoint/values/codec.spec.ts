import { runInNewContext } from 'node:vm';
import * as fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { createCodec, UnstorableError, type Classes } from '../../../lib/checkpoint/values/codec.ts';

class Point {
  peer?: unknown;
  constructor(readonly x: number) {}
  get double() {
    return this.x * 2;
  }
}

class Money {
  #cents: number;
  constructor(cents: number) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}

const moneyCodec = {
  class: Money,
  encode: (m: Money) => m.cents,
  decode: (cents: number) => new Money(cents),
};

function roundTrip<T>(value: T, classes?: Classes): T {
  return createCodec(classes).decode(createCodec(classes).encode(value)) as T;
}

function getEncodeError(value: unknown, classes?: Classes): UnstorableError {
  try {
    createCodec(classes).encode(value);
  } catch (error) {
    expect(error).toBeInstanceOf(UnstorableError);
    return error as UnstorableError;
  }
  throw new Error('encode did not throw');
}

describe('the codec', () => {
  it.each([
    Temporal.Instant.fromEpochNanoseconds(-1n),
    Temporal.PlainDate.from('2027-01-08[u-ca=hebrew]'),
    Temporal.PlainTime.from('01:02:03.000000004'),
    Temporal.PlainDateTime.from('2027-01-08T01:02'),
    Temporal.PlainYearMonth.from('2027-01'),
    Temporal.PlainMonthDay.from('02-29'),
    Temporal.ZonedDateTime.from('2027-10-31T02:30+01:00[Europe/Berlin][u-ca=japanese]'),
    Temporal.Duration.from('-P1Y2M3W4DT5H6M7.008009001S'),
  ])('round-trips the Temporal value %s', (value) => {
    const [first, second] = roundTrip([value, value]);
    expect([first.constructor, String(first)]).toEqual([value.constructor, String(value)]);
    expect(second).toBe(first);
  });

  it('keeps the unbalanced fields of a Temporal.Duration', () => {
    const { seconds, milliseconds } = roundTrip(Temporal.Duration.from({ milliseconds: 1500 }));
    expect([seconds, milliseconds]).toEqual([0, 1500]);
  });

  it('rejects an unregistered subclass of a Temporal class', () => {
    class Birthday extends Temporal.PlainDate {}
    expect(getEncodeError(new Birthday(2027, 1, 8)).message).toContain(
      'Birthday, whose class is not registered',
    );
  });

  it('round-trips any built-in data through well-formed text on one line', async () => {
    const anything = fc.anything({
      withBigInt: true,
      withDate: true,
      withMap: true,
      withSet: true,
      withNullPrototype: true,
      withSparseArray: true,
      withTypedArray: true,
      stringUnit: fc.constantFrom('a', '~', '"', '\0', '\n', '\ud800', '\udc00', '😀', '__proto__', '$'),
    });
    await fc.assert(
      fc.property(anything, (value) => {
        const text = createCodec().encode(value);
        expect(Buffer.from(text).toString()).toBe(text);
        expect(text).not.toMatch(/[\0\n]/);
        expect(createCodec().decode(text)).toStrictEqual(value);
      }),
      { seed: 5, numRuns: 1000 },
    );
  });

  it.each([
    [12.5, '12.5'],
    ['~a\0', '"~a\\u0000"'],
    [{ id: 1, tags: ['a', null] }, '{"id":1,"tags":["a",null]}'],
    [undefined, '~-1'],
    [[NaN, -0, Infinity, undefined], '~[[-3,-6,-4,-1]]'],
    [{ at: new Date(0), n: 5n }, '~[{"at":1,"n":2},["Date","1970-01-01T00:00:00.000Z"],["BigInt","5"]]'],
    [new Map([['k', new Set([7])]]), '~[["Map",1,2],"k",["Set",3],7]'],
    [Buffer.from('hi'), '~[["Buffer",1],["Uint8Array",2],["ArrayBuffer","aGk="]]'],
    [new Uint16Array([1, 2, 3]).subarray(1, 2), '~[["Uint16Array",1],["ArrayBuffer","AgA="]]'],
    [[/a/g, new URL('https://example.com/')], '~[[1,2],["RegExp","a","g"],["URL","https://example.com/"]]'],
    [{ ['__proto__']: 1n }, '~[{"__proto__$":1},["BigInt","1"]]'],
    [new Point(3), '~[["class:a%20%22point%22",1],{"x":2},3]'],
    [new Money(0), '~[["coded:Money",1],[2],0]'],
  ])('writes and reads %o as format version 1 does', (value, text) => {
    const codec = createCodec({ 'a "point"': Point, Money: moneyCodec });
    expect(codec.encode(value)).toBe(text);
    expect(codec.decode(text)).toStrictEqual(value);
  });

  it('keeps cycles and shared objects, through instances too', () => {
    const [a, b, shared] = [new Point(1), new Point(2), { n: 1 }];
    a.peer = b;
    b.peer = a;
    const decoded = roundTrip(a, { Point });
    expect([decoded.double, (decoded.peer as Point).double]).toEqual([2, 4]);
    expect((decoded.peer as Point).peer).toBe(decoded);
    const [first, second] = roundTrip([shared, shared]);
    expect(first).toBe(second);
  });

  it('reads a Buffer as bytes where there is no Buffer', () => {
    const text = createCodec().encode(Buffer.from([1, 2]));
    const from = vi.stubGlobal('Buffer', { from: Buffer.from.bind(Buffer) });
    const decoded = createCodec().decode(text);
    from.unstubAllGlobals();
    expect(decoded).toStrictEqual(new Uint8Array([1, 2]));
  });

  it('accepts built-ins from another realm', () => {
    expect(roundTrip(runInNewContext('({ list: [new Date(5)] })'))).toStrictEqual({ list: [new Date(5)] });
  });

  it('accepts a date created under fake timers, but no subclass of it', () => {
    vi.useFakeTimers({ now: 5 });
    onTestFinished(() => void vi.useRealTimers());
    expect(roundTrip(roundTrip(new Date())).getTime()).toBe(5);
    expect(getEncodeError(new (class Day extends Date {})()).message).toContain('instance of Day');
  });

  it('stores a class through its own encode and decode', () => {
    expect(roundTrip([new Money(250)], { Money: moneyCodec })[0]?.cents).toBe(250);
  });

  it('does not mistake a hex colour or a static member for a private field', () => {
    class Swatch {
      static #made = 0;
      colour = '#fff';
      serial = ++Swatch.#made;
    }
    expect(roundTrip(new Swatch(), { Swatch })).toBeInstanceOf(Swatch);
  });

  class Tags extends Set<string> {}
  class Euros extends Money {}
  class Point3 extends Point {}

  it.each<[string, unknown, string, RegExp]>([
    ['a function', { rows: [0, 1, 2, { onDone() {} }] }, '.rows[3].onDone', /function\. Omit it/],
    ['a symbol', new Map([['k', { 'a b': Symbol() }]]), '.get("k")["a b"]', /symbol/],
    ['a member of a Set', new Set([1, () => 1]), '.keys()[1]', /function/],
    ['a symbol key', [{ [Symbol('s')]: 1 }], '[0]', /Symbol\(s\) has a symbol as its key/],
    ['a hidden property', Object.defineProperty({}, 'id', { value: 1 }), '', /id is not enumerable/],
    ['an unregistered instance', { e: new Error('x') }, '.e', /instance of Error.*`classes`/],
    ['a promise', [Promise.resolve()], '[0]', /instance of Promise/],
    ['an object that inherits data', Object.create({ a: 1 }), '', /not registered/],
    ['a subclass of a registered class', new Point3(1), '', /instance of Point3/],
    ['a subclass of Array', new (class Rows extends Array {})(), '', /instance of Rows/],
    ['a bare subclass of a built-in', new Tags(), '', /built-in Set.*encode, decode/],
    ['an array with a property', { m: /a/.exec('a') }, '.m', /extra property index/],
    ['a sparse array with a property', Object.assign(new Array(1), { n: 1 }), '', /extra property n/],
    ['a Map with a property', Object.assign(new Map(), { n: 1 }), '', /extra property n/],
    ['a Set with a symbol', Object.assign(new Set(), { [Symbol('n')]: 1 }), '', /extra property Symbol\(n\)/],
    ['a Map with a hidden property', Object.defineProperty(new Map(), 'n', {}), '', /extra property n/],
    ['a Buffer with a property', [Object.assign(Buffer.from('a'), { type: 'png' })], '[0]', /extra property/],
    ['floats with a property', Object.assign(Float64Array.of(NaN), { rows: 1 }), '', /extra property/],
    ['private fields', new Money(1), '', /#private.*encode, decode/],
    ['inherited private fields', new Euros(1), '', /#private/],
    ['a function in an instance', Object.assign(new Point(1), { peer() {} }), '.peer', /function/],
  ])('rejects %s', (_, value, path, message) => {
    const error = getEncodeError(value, { Point, Money, Euros, Tags });
    expect(error.path).toBe(path);
    expect(error.message).toMatch(message);
    expect(error.message).toContain(path);
  });

  it('rejects a cycle through a coded class, and an encode that throws', () => {
    const point = new Point(1);
    const root = { point };
    point.peer = root;
    const coded = { class: Point, encode: (p: Point) => ({ ...p }), decode: () => point };
    expect(getEncodeError(root, { Point: coded }).path).toBe('.point.peer');
    const cause = new Error('no');
    const encode = () => {
      throw cause;
    };
    expect(getEncodeError(root, { Point: { ...coded, encode } })).toMatchObject({ path: '.point', cause });
  });

  it('decodes a value of the maximum depth', () => {
    const createChain = (length: number) =>
      Array.from({ length }).reduce<unknown>((peer) => Object.assign(new Point(0), { peer }), null);
    expect(roundTrip(createChain(500), { Point })).toBeInstanceOf(Point);
    expect(getEncodeError(createChain(501), { Point }).message).toMatch(/more than 500 levels/);
  });

  it('names a class whose registration is missing or has changed', () => {
    const text = createCodec({ Money: moneyCodec }).encode({ price: new Money(1) });
    expect(() => createCodec().decode(text)).toThrow(/"Money".*`classes`/);
    expect(() => createCodec({ Money }).decode(text)).toThrow(/"Money".*encode, decode/);
  });

  it('rejects an entry of classes that is not a class', () => {
    expect(() => createCodec({ Money: { class: Money } as never })).toThrow(/classes.Money must be a class/);
  });
});
