import {
  fork,
  pull,
  toAsyncIterable,
  type PullOptions,
  type QueueFullError,
  type RunTimeoutError,
} from 'rx-activity';
import { concatMap, of, type Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const options: PullOptions;

expectTypeOf(pull([1], options)).toEqualTypeOf<Observable<number>>();
expectTypeOf(of([1], [2]).pipe(concatMap(pull))).toEqualTypeOf<Observable<number>>();
// @ts-expect-error The signal is required, and not its controller.
pull([1], { signal: new AbortController() });

expectTypeOf(toAsyncIterable(pull([1]).pipe(fork(async (n) => `${n}`)))).toEqualTypeOf<
  AsyncIterable<string>
>();
expectTypeOf(pull(toAsyncIterable(of(1)))).toEqualTypeOf<Observable<number>>();
// @ts-expect-error An array is not an Observable.
toAsyncIterable([1]);

expectTypeOf<QueueFullError['statusCode']>().toEqualTypeOf<503>();
expectTypeOf<RunTimeoutError['statusCode']>().toEqualTypeOf<504>();
