import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { serializeError, deserializeError, type ErrorClass } from '../../lib/remote/serialize-error.ts';

const roundTrip = (thrown: unknown, classes?: ErrorClass[]) =>
  deserializeError(structuredClone(serializeError(thrown, structuredClone)), classes) as Error;

class StoreError extends TypeError {
  override name = 'StoreError';
}
class MissingError extends StoreError {
  constructor(readonly key: { id: number }) {
    super(`no ${key.id}`);
  }
}

describe('a serialized error', () => {
  it('is restored as its nearest known class', () => {
    const error = new MissingError({ id: 3 });
    const getClass = (...classes: ErrorClass[]) => roundTrip(error, classes).constructor;
    expect([getClass(), getClass(StoreError), getClass(StoreError, MissingError)]).toEqual([
      TypeError,
      StoreError,
      MissingError,
    ]);
  });

  it('has the same inspect output after a round trip', () => {
    const cause = new AggregateError([new MissingError({ id: 1 }), 'text'], 'several');
    const error = Object.assign(new RangeError('outer', { cause }), { status: 416, at: new Date(0) });
    const restored = roundTrip(error, [MissingError]);
    expect(inspect(restored, { depth: 9 })).toBe(inspect(error, { depth: 9 }));
    expect((restored.cause as AggregateError).errors[0]).toBeInstanceOf(MissingError);
  });

  it('preserves the inherited properties of a DOMException', () => {
    const restored = roundTrip(new DOMException('too slow', 'TimeoutError'));
    expect([restored.name, restored.message, Reflect.get(restored, 'code')]).toEqual([
      'TimeoutError',
      'too slow',
      23,
    ]);
  });

  it('replaces a property whose getter throws with a placeholder', () => {
    const error = Object.defineProperty(new Error('real'), 'body', { get: () => JSON.parse('{') as unknown });
    expect(roundTrip(error)).toMatchObject({ message: 'real', body: '[Unreadable]' });
  });

  it('replaces a cycle and an uncloneable property with text', () => {
    const error = Object.assign(new Error('loop'), { socket: { close() {} }, status: 500 });
    error.cause = error;
    expect({ ...roundTrip(error) }).toEqual({
      socket: '{ close: [Function: close] }',
      status: 500,
      cause: '[Circular]',
    });
  });
});
