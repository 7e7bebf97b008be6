import { fork, iterative, transaction, type Context } from 'rx-activity';
import type { JobContext } from 'rx-activity/bullmq';
import type { EventContext, HandlerContext } from 'rx-activity/graph';
import { expectTypeOf } from 'vitest';
import { RecordingDatabase } from '../support/index.ts';

declare function readSignal(options: { signal: AbortSignal }): void;

declare const eventContext: EventContext<number>;
declare const handlerContext: HandlerContext;
declare const jobContext: JobContext;

expectTypeOf({ ...eventContext }).toEqualTypeOf<{ event: number; eventType: string }>();
expectTypeOf({ ...handlerContext }).toEqualTypeOf<{ origin: string; protectedNode: string }>();
expectTypeOf({ ...jobContext }).not.toHaveProperty('signal');

fork((_: number, ctx) => {
  expectTypeOf<keyof typeof ctx>().toEqualTypeOf<keyof Context>();
  readSignal(ctx);
  // @ts-expect-error A spread does not copy getters.
  readSignal({ ...ctx });
});

iterative((_: number[], ctx) => {
  expectTypeOf({ ...ctx }).toEqualTypeOf({});
});

transaction(new RecordingDatabase(), (_: number, ctx) => {
  expectTypeOf({ ...ctx }).toEqualTypeOf({});
});
