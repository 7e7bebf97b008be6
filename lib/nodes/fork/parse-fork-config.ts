import { parseJson } from '../../options/parse-json.ts';
import { validateOptions } from '../../options/validate-options.ts';
import { createIntegerValidator } from '../../options/validators.ts';
import { DEFAULT_PARALLEL_TASKS, MAX_PARALLEL_TASKS } from './fork.ts';

/** A fork's settings as configuration files spell them. */
export interface ForkConfig {
  readonly MaxParallelTasks?: number | undefined;
  /** In whole seconds. 0 waits for ever. */
  readonly MaxWaitTime?: number | undefined;
}

/**
 * Checks a fork's configuration, given as an object, JSON text or UTF-8 bytes, and turns it into options.
 *
 * @example
 * fork(callSlowApi, parseForkConfig({ MaxParallelTasks: 8, MaxWaitTime: 30 }));
 */
export function parseForkConfig(config: unknown): { maxParallelTasks: number; maxWaitMs: number } {
  const parsed = parseJson('parseForkConfig', config);
  validateOptions('parseForkConfig', parsed, {
    MaxParallelTasks: createIntegerValidator(1, MAX_PARALLEL_TASKS),
    MaxWaitTime: createIntegerValidator(0),
  });
  const { MaxParallelTasks = DEFAULT_PARALLEL_TASKS, MaxWaitTime = 0 } = parsed as ForkConfig;
  return { maxParallelTasks: MaxParallelTasks, maxWaitMs: MaxWaitTime * 1000 };
}
