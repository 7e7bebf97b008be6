import type * as z from 'zod/mini';
import { parseJson } from '../../options/parse-json.ts';
import { isObject } from '../../options/validators.ts';
import { MAX_REPORTED_PROBLEMS } from '../validation/problems.ts';
import { checkLimits } from './check-limits.ts';
import type { Path } from './references.ts';
import { convertZodIssues, createSchemaError, type SchemaIssue } from './schema-issues.ts';
import { createSchema, type GraphJSON } from './schema.ts';

let schemas: ReturnType<typeof createSchema> | undefined;

/** Parses `json` (data, text or bytes) and validates it against the schema. */
export function readDefinition(json: unknown): GraphJSON {
  const data = parseJson('fromJSON', json);
  checkLimits(data);
  const { schema, itemSchemas } = (schemas ??= createSchema());

  // Validates one object at a time, because a parse of the whole definition collects every issue before it returns.
  function* findIssues(valueSchema: z.ZodMiniType, value: unknown, path: Path): Generator<SchemaIssue> {
    const arrayKeys = Object.keys(itemSchemas).filter((key) => isObject(value) && Array.isArray(value[key]));
    const emptyArrays = Object.fromEntries(arrayKeys.map((key) => [key, []]));
    const shallowValue = isObject(value) ? { ...value, ...emptyArrays } : value;
    // `error` replaces zod's default messages, so that `issue.message` is set only where the schema gives one.
    const { error } = valueSchema.safeParse(shallowValue, { reportInput: true, error: () => '' });
    for (const issue of convertZodIssues(error?.issues ?? []))
      yield { ...issue, path: [...path, ...issue.path] };
    for (const key of arrayKeys) {
      for (const [index, item] of (value as Record<string, unknown[]>)[key]!.entries())
        yield* findIssues(itemSchemas[key]!, item, [...path, key, index]);
    }
  }

  const issues = findIssues(schema, data, [])
    .take(MAX_REPORTED_PROBLEMS + 1)
    .toArray();
  if (issues.length > 0) throw createSchemaError(data, issues);
  return schema.parse(data);
}
