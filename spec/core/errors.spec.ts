import * as library from 'rx-activity';
import { describe, expect, it } from 'vitest';

describe('the error classes', () => {
  it.each([
    ['DefinitionError', 'INVALID_DEFINITION', new library.DefinitionError('')],
    ['InputError', 'INVALID_INPUT', new library.InputError('')],
    ['SlotTimeoutError', 503, new library.SlotTimeoutError('fork', 1)],
    ['QueueFullError', 503, new library.QueueFullError('fork', 1)],
    ['RunTimeoutError', 504, new library.RunTimeoutError('fork', 1)],
    ['FlowClosedError', 503, new library.FlowClosedError('')],
    ['CancelledError', 'CANCELLED', new library.CancelledError('')],
    ['UnhandledErrors', 'UNHANDLED_ERRORS', new library.UnhandledErrors(1, [1])],
  ])('include %s, with the code %j', (name, code, error) => {
    expect(error).toBeInstanceOf(Error);
    expect(error).toMatchObject({ name, code });
    expect(Reflect.get(error, 'statusCode')).toBe(typeof code === 'number' ? code : undefined);
  });

  it('omit stack frames from overload errors only', () => {
    const countStackFrames = (error: Error) => error.stack!.split('\n').length - 1;
    expect(countStackFrames(new library.QueueFullError('fork', 1))).toBe(0);
    expect(countStackFrames(new library.SlotTimeoutError('fork', 1))).toBe(0);
    expect(countStackFrames(new Error('after them'))).toBeGreaterThan(0);
  });

  it('include the error count and the first error in the message of UnhandledErrors', () => {
    expect(new library.UnhandledErrors(12, [new Error('disk full')]).message).toMatch(/12 errors.*disk full/);
  });
});
