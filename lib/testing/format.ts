import { stringify } from 'fast-check';
import type { Arrival, Item, Run } from './trace.ts';

const MAX_LENGTH = 80;

/** Serializes `value` for structural comparison. */
export function serialize(value: unknown): string {
  return stringify(value).replaceAll('__proto__:null,', '');
}

export function truncate(text: string, maxLength = MAX_LENGTH): string {
  const line = text.replace(/\s*\n\s*/g, ' ');
  return line.length > maxLength ? `${line.slice(0, maxLength - 1)}…` : line;
}

export function formatFull(value: unknown): string {
  return value instanceof Error ? `${value.name}: ${value.message}` : serialize(value);
}

export function formatShort(value: unknown): string {
  return truncate(formatFull(value));
}

export function getLabel(subject: Item | Arrival | Run): string {
  if ('step' in subject)
    return `${subject.step}(${subject.input === undefined ? '' : formatShort(subject.input)})`;
  return `input ${formatShort('value' in subject ? subject.value : subject.input)}`;
}

export function joinLabels(subjects: readonly (Item | Arrival | Run)[]): string {
  return subjects.map(getLabel).join(', ');
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
