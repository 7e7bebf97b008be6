import type { TransactionContext } from '../../core/context.ts';
import { toDefinition } from '../../core/node-body.ts';
import type { Node, NodeRef, OutputOf, ScopeReply, Step } from '../../core/node-types.ts';
import { createOperator } from '../../core/pipe.ts';
import { validateValue } from '../../options/validate-options.ts';
import { stepOrNodeValidator, type Validator } from '../../options/validators.ts';
import { AcceptanceLimiter } from '../../scheduling/acceptance-limiter.ts';
import { TransactionCall } from './transaction-call.ts';

/** How many transactions may be committing, or waiting for their outputs to be accepted, before no more begin. */
const MAX_CLOSING = 8;

/** Anything that runs `work` in a transaction: Knex, Drizzle, TypeORM, Sequelize, or an object of your own. */
export interface Database {
  transaction: (...parameters: never[]) => unknown;
}

// Knex is a function, so this does not require an object.
const databaseValidator: Validator = {
  expected: 'an object with a transaction(work) method',
  accepts: (value) => typeof (value as Database | undefined)?.transaction === 'function',
};

type HandleIn<Work> = Work extends (handle: infer Handle) => unknown ? Handle : never;

/** What `db.transaction` passes to its callback, from whichever of its overloads takes the callback first. */
export type HandleOf<Db extends Database> = Db['transaction'] extends {
  (work: infer A, ...rest: never[]): unknown;
  (work: infer B, ...rest: never[]): unknown;
  (work: infer C, ...rest: never[]): unknown;
  (work: infer D, ...rest: never[]): unknown;
}
  ? HandleIn<A | B | C | D>
  : unknown;

/**
 * Runs `body` for each input in a transaction of its own, commits when the body returns, and then emits its
 * outputs. Branches forked inside never get the handle and are not waited for.
 *
 * @example
 * orders$.pipe(transaction(db, (order, ctx) => insert(ctx.transaction, order)), fork(sendEmail));
 */
export function transaction<In, Out, Reply>(
  db: Database,
  body: NodeRef<In, Out, Reply>,
): Node<In, Out, ScopeReply<Reply>>;
export function transaction<Db extends Database, In, Result>(
  db: Db,
  body: Step<In, Result, TransactionContext<HandleOf<Db>>>,
): Node<In, OutputOf<Result>>;
export function transaction(db: Database, body: unknown): Node<unknown, unknown, unknown> {
  validateValue('transaction', 'db', db, databaseValidator);
  validateValue('transaction', 'the body', body, stepOrNodeValidator);
  const bodyDefinition = toDefinition(body, 'transaction');
  return createOperator({
    name: 'transaction',
    hasInputQueue: false,
    isBackground: false,
    instantiate(identity) {
      const closingLimiter = new AcceptanceLimiter(MAX_CLOSING);
      return {
        submit(call): void {
          identity.assignArrivalIndex(call);
          new TransactionCall(identity, db, bodyDefinition, call, closingLimiter).begin();
        },
      };
    },
  });
}
