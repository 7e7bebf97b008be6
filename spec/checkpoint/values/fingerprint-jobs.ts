import { iterative } from 'rx-activity';
import { durable, type CheckpointStore, type Classes } from 'rx-activity/checkpoint';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { of, type Observable } from 'rxjs';

export class Money {
  #cents: number;
  constructor(cents: number) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}

export const CLASSES = {
  Money: { class: Money, encode: (money: Money) => money.cents, decode: (cents: number) => new Money(cents) },
};

export interface Row {
  readonly index: number;
  readonly value: unknown;
}

export const createRows = (...values: unknown[]): Row[] => values.map((value, index) => ({ index, value }));

/** The input of format-1-fingerprints.json, which release 0.1.0 wrote with `failingIndex` 3. It must not change. */
export const FIXTURE_ROWS = createRows(
  new Temporal.PlainDate(2027, 1, 8),
  new Money(1),
  new Blob(['a']),
  new Error('a'),
  new Temporal.Duration(1),
);

interface JobOptions {
  readonly store: CheckpointStore;
  readonly classes?: Classes;
  readonly failingIndex?: number;
}

function getIndex({ index }: Row, { failingIndex }: JobOptions) {
  if (index === failingIndex) throw new Error('step failed');
  return index;
}

const createCheckpoint = ({ store, classes }: JobOptions) =>
  durable({ store, key: 'job', source: 'replayed', classes });

const createNode = (options: JobOptions) =>
  iterative(([row]: Row[]) => getIndex(row!, options), {
    output: 'each',
    checkpoint: createCheckpoint(options),
  });

const RowToken = token<Row>('Row');
const Index = token<number>('Index');

/** Replayed jobs that emit the index of each row. */
export const JOBS = {
  array: (rows, options) => of(rows).pipe(createNode(options)),
  iterator: (rows, options) => of(rows.values()).pipe(createNode(options)),
  graph: (rows, options) =>
    of(...rows.map((row) => RowToken.of(row))).pipe(
      activity(
        'rows',
        (a) =>
          a
            .inputPin(RowToken, (n) => n.flow('read'))
            .action(
              'read',
              (c) => c.tokens(RowToken).forEach((row) => c.output(Index, getIndex(row, options))),
              (n) => n.flow(Index, outputPin(Index)),
            )
            .outputPin(Index),
        { checkpoint: createCheckpoint(options) },
      ),
      only(Index),
    ),
} satisfies Record<string, (rows: Row[], options: JobOptions) => Observable<number>>;
