// The records of the flow control properties.
import * as fc from 'fast-check';
import type { Numbered } from 'rx-activity/testing';

export interface Row {
  id: number;
  key: string;
  /** Serves as a priority, a cost or a weight. */
  size: number;
}

export const KEYS = ['a', 'b', 'c'];
export const MAX_ROW_SIZE = 3;

export const rowArbitrary = fc
  .record({ key: fc.constantFrom(...KEYS), size: fc.integer({ min: 1, max: MAX_ROW_SIZE }) })
  .map((fields): Numbered<Row> => (nextId) => ({ id: nextId(), ...fields }));

export const getKey = (row: Row) => row.key;
export const getSize = (row: Row) => row.size;
