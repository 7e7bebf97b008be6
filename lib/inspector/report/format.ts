/** In descending order. Shared with the viewer script. */
export const TIME_UNITS: readonly (readonly [sizeMs: number, name: string])[] = [
  [3_600_000, 'h'],
  [60_000, 'min'],
  [1000, 's'],
  [1, 'ms'],
  [0.001, 'µs'],
];

export function formatDuration(ms: number): string {
  const [size, unit] = TIME_UNITS.find(([sizeMs]) => ms >= sizeMs) ?? [1, 'ms'];
  return `${Number((ms / size).toPrecision(3))} ${unit}`;
}

export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}
