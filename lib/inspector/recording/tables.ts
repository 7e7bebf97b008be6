export type Mutable<Row> = { -readonly [Key in keyof Row]: Row[Key] };

/** Replaces the names and messages that exceed the capacity of their table. */
export const OVERFLOW_KEY = '(others)';
