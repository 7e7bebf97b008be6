import { createValidator, nonEmptyStringValidator } from './validators.ts';

/** Identifies an input. A number stands for its decimal string. */
export type InputId = string | number;

export const inputIdValidator = /* @__PURE__ */ createValidator(
  'a non-empty string or a finite number',
  (value) => nonEmptyStringValidator.accepts(value) || Number.isFinite(value),
);
