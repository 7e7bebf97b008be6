const DURATION_FIELDS = [
  'years',
  'months',
  'weeks',
  'days',
  'hours',
  'minutes',
  'seconds',
  'milliseconds',
  'microseconds',
  'nanoseconds',
] as const;

const TEMPORAL_TAG =
  /^Temporal\.(Instant|Duration|ZonedDateTime|Plain(Date|Time|DateTime|YearMonth|MonthDay))$/;

/** The type of a Temporal value or prototype, such as `'Temporal.Instant'`. A subclass has its parent's. */
export function getTemporalTag(value: unknown): string | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const tag: unknown = Reflect.get(value, Symbol.toStringTag);
  return typeof tag === 'string' && TEMPORAL_TAG.test(tag) ? tag : undefined;
}

/**
 * Encodes the two types whose ISO string does not always parse to the same value. A Duration's string balances
 * its subsecond fields, and a ZonedDateTime's is rejected once its time zone's rules have changed.
 */
export const TEMPORAL_REDUCERS: Readonly<Record<string, (value: unknown) => unknown[] | false>> = {
  Duration: (value) =>
    getTemporalTag(value) === 'Temporal.Duration' &&
    DURATION_FIELDS.map((field) => (value as Temporal.Duration)[field]),
  ZonedDateTime(value) {
    if (getTemporalTag(value) !== 'Temporal.ZonedDateTime') return false;
    const { epochNanoseconds, timeZoneId, calendarId } = value as Temporal.ZonedDateTime;
    return [epochNanoseconds, timeZoneId, calendarId];
  },
};

export const TEMPORAL_REVIVERS: Readonly<Record<string, (payload: never) => unknown>> = {
  Duration: (fields: number[]) => new Temporal.Duration(...fields),
  ZonedDateTime: (fields: [bigint, string, string]) => new Temporal.ZonedDateTime(...fields),
};

/** The primitives that determine a Temporal value of the type `tag`. */
export function getTemporalFields(value: object, tag: string): unknown[] {
  return (
    TEMPORAL_REDUCERS[tag.slice('Temporal.'.length)]?.(value) || [(value as Temporal.Instant).toString()]
  );
}
