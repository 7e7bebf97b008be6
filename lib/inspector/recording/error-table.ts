import { formatValue } from '../../core/errors.ts';
import { getErrorText } from '../../util/error-property.ts';
import type { ErrorGroup } from '../snapshot.ts';
import { OVERFLOW_KEY, type Mutable } from './tables.ts';

const MAX_GROUPS = 200;
const MAX_MESSAGE_LENGTH = 300;
const MAX_STACK_LENGTH = 2000;

/** Counts errors by message. Stores only text, because an error can retain a large object graph. */
export class ErrorTable {
  private readonly groups = new Map<string, Mutable<ErrorGroup>>();

  /** Returns the error's message. */
  add(node: string, effect: ErrorGroup['effect'], error: unknown, time: number, count = 1): string {
    const message = getMessage(error);
    const key = JSON.stringify([node, effect, message]);
    const fits = this.groups.size < MAX_GROUPS || this.groups.has(key);
    const group = this.groups.getOrInsertComputed(fits ? key : effect, () => ({
      effect,
      count: 0,
      first: time,
      last: time,
      node: fits ? node : OVERFLOW_KEY,
      message: fits ? message : OVERFLOW_KEY,
      stack: fits ? getStack(error) : undefined,
    }));
    group.count += count;
    group.last = time;
    return group.message === message ? group.message : message;
  }

  toArray(): ErrorGroup[] {
    return [...this.groups.values()].map((group) => ({ ...group }));
  }
}

function getMessage(error: unknown): string {
  if (typeof error === 'string') return truncate(error);
  const parts = [getErrorText(error, 'name'), getErrorText(error, 'message')];
  return parts.flatMap((part) => (part ? truncate(part) : [])).join(': ') || formatValue(error);
}

function getStack(error: unknown): string | undefined {
  const stack = getErrorText(error, 'stack');
  return stack && truncate(stack, MAX_STACK_LENGTH);
}

// Copies the characters, because a sliced string retains its parent.
function truncate(text: string, maxLength = MAX_MESSAGE_LENGTH): string {
  return text.length <= maxLength ? text : [...text.slice(0, maxLength), '…'].join('');
}
