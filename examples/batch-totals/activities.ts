import { activity, outputPin, token, type ContainerBuilder } from 'rx-activity/graph';

export interface Payment {
  readonly id: number;
  readonly cents: number;
}

export const Payment = token<Payment>('Payment');
export const Total = token<number>('Total');

export interface Services {
  readonly load: (signal: AbortSignal) => Promise<Payment[]>;
  readonly report: (totals: number[], signal: AbortSignal) => unknown;
}

/** Simulates an async service, so that the first page is still in progress when the second arrives. */
const calculateTotal = (payments: Payment[]): Promise<number> =>
  Promise.resolve(payments.reduce((total, { cents }) => total + cents, 0));

/** Builds the body of the iterative node, which runs once for each chunk. */
const buildChunkBody = (body: ContainerBuilder) =>
  body
    .inputPin(Payment, (n) => n.flow('Calculate batch'))
    .action(
      'Calculate batch',
      async (c) => c.output(Total, await calculateTotal(c.tokens(Payment))),
      (n) => n.flow(Total, outputPin(Total)),
    )
    .outputPin(Total)
    .flow(Total, 'Report totals');

/** Loads the payments, sums them in chunks of 25, and reports all totals together. */
export const createBatchTotalsGraph = ({ load, report }: Services) =>
  activity('Batch totals', (a) =>
    a
      .initial((n) => n.controlFlow('Load payments'))
      .action(
        'Load payments',
        async (c) => c.outputRange(Payment, await load(c.signal)),
        (n) => n.flow(Payment, 'Batch'),
      )
      .iterative('Batch', Payment, buildChunkBody, { chunkSize: 25 })
      .action('Report totals', (c) => report(c.tokens(Total), c.signal)),
  );

/**
 * Accepts pages of payments. Pages that arrive during an invocation join it, and appear in the same report.
 */
export const createInterleavedBatchTotalsGraph = ({ report }: Pick<Services, 'report'>) =>
  activity('Batch totals, interleaved', (a) =>
    a
      .inputPin(Payment, (n) => n.flow('Batch'))
      .iterative('Batch', Payment, (b) => buildChunkBody(b.interleave()), { chunkSize: 25 })
      .action('Report totals', (c) => report(c.tokens(Total), c.signal)),
  );
