import { LawViolation } from 'rx-activity/testing';

/** Resolves with the `LawViolation` that `check` rejects with. */
export async function expectViolation(check: Promise<void>): Promise<LawViolation> {
  try {
    await check;
  } catch (error) {
    if (error instanceof LawViolation) return error;
    throw error;
  }
  throw new Error('every law held');
}
