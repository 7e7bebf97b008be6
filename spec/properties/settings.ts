const { PROPERTY_SEED, PROPERTY_RUNS } = process.env;

/** The seed and the run count of every property. `npm run soak` sets both. */
export const sampling = { seed: Number(PROPERTY_SEED ?? 1), runs: Number(PROPERTY_RUNS ?? 300) };

export const EVERY_BODY = ['sync', 'promise', 'observable'] as const;

/** Enables every body type, feed and fault that the kit can generate. */
export const faultSettings = {
  ...sampling,
  bodies: EVERY_BODY,
  feeds: ['push', 'pull', 'send'],
  failures: true,
  unsubscribes: true,
  cancellations: true,
  feedback: true,
} as const;

export type AnyBody = (typeof EVERY_BODY)[number];
