// The protocol of piscina's `move`. The symbols are registered, so a worker need not import piscina's entry point.
const TRANSFERABLE = Symbol.for('Piscina.transferable');
const VALUE = Symbol.for('Piscina.valueOf');

/** Whether `value` is a wrapper returned by piscina's `move`. */
export function isMovable(value: unknown): value is object {
  return typeof value === 'object' && value !== null && TRANSFERABLE in value;
}

export function unwrapMovable(value: unknown): unknown {
  return isMovable(value) ? Reflect.get(value, VALUE) : value;
}

export function getTransferables(movable: object): object[] {
  return [Reflect.get(movable, TRANSFERABLE) as object | object[]].flat();
}
