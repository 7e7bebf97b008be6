import type * as z from 'zod/mini';
import { formatValue } from '../../core/errors.ts';
import { isObject } from '../../options/validators.ts';
import { GraphDefinitionError } from '../validation/problems.ts';
import { formatPath, type Path } from './references.ts';

/** One validation failure of a JSON definition. */
export interface SchemaIssue {
  readonly path: Path;
  readonly message: string;
}

const SUBJECT = 'fromJSON: the definition';
const MAX_LISTED_KEYS = 5;

/** Creates one error that lists each issue with its path and enclosing node. */
export function createSchemaError(definition: unknown, issues: readonly SchemaIssue[]): GraphDefinitionError {
  const problems = issues.map(({ path, message }) => ({ node: formatLocation(definition, path), message }));
  return new GraphDefinitionError(SUBJECT, problems);
}

/** Adds a JSON path to each problem from `validateGraph`. */
export function addJsonPaths({ problems, isTruncated }: GraphDefinitionError): GraphDefinitionError {
  const located = problems.map((problem) => {
    const path = (problem.at ?? []).flatMap((index) => ['nodes', index]);
    return { ...problem, node: `${formatPath(path)} (${problem.node})` };
  });
  return new GraphDefinitionError(SUBJECT, located, isTruncated);
}

function formatLocation(definition: unknown, path: Path): string {
  let value = definition;
  let nodeSuffix = '';
  for (const key of path) {
    value = (value as Record<PropertyKey, unknown> | undefined)?.[key];
    if (isObject(value) && typeof value.name === 'string') nodeSuffix = ` (in ${formatValue(value.name)})`;
  }
  return formatPath(path) + nodeSuffix;
}

export function convertZodIssues(issues: readonly z.core.$ZodIssue[]): SchemaIssue[] {
  // Zod also checks the `length` of a non-string value, for which it has already reported `invalid_type`.
  const isRedundant = (issue: z.core.$ZodIssue): boolean =>
    (issue.code === 'too_small' || issue.code === 'too_big') &&
    !['string', 'number'].includes(typeof issue.input);
  return issues.filter((issue) => !isRedundant(issue)).map(convertZodIssue);
}

/** Formats a zod issue like the library's other messages, independently of zod's configured locale. */
function convertZodIssue(issue: z.core.$ZodIssue): SchemaIssue {
  const { path, input } = issue;
  if (issue.code === 'unrecognized_keys') {
    const listedKeys = issue.keys.slice(0, MAX_LISTED_KEYS).map(formatValue).join(', ');
    const omittedCount = issue.keys.length - MAX_LISTED_KEYS;
    const suffix = omittedCount > 0 ? ` and ${omittedCount} more` : '';
    return { path, message: `unknown property ${listedKeys}${suffix}` };
  }
  // For an unknown kind, zod reports the whole node as the input.
  const value = path.at(-1) === 'kind' && isObject(input) ? input.kind : input;
  const actual = value === undefined ? 'missing' : formatValue(value);
  return { path, message: `it must be ${issue.message || describeExpected(issue)}, but it is ${actual}` };
}

function describeExpected(issue: z.core.$ZodIssue): string {
  const formatAlternatives = (values: readonly unknown[]): string => values.map(formatValue).join(' or ');
  switch (issue.code) {
    case 'invalid_type':
      return issue.expected === 'int'
        ? 'an integer'
        : `${/^[ao]/.test(issue.expected) ? 'an' : 'a'} ${issue.expected}`;
    case 'too_small':
      return issue.origin === 'string' ? 'a string that is not empty' : `${issue.minimum} or more`;
    case 'too_big':
      return issue.origin === 'string'
        ? `at most ${issue.maximum} characters long`
        : `${issue.maximum} or less`;
    case 'invalid_value':
      return formatAlternatives(issue.values);
    default:
      // The discriminated union of node kinds. Every other union has a message in the schema.
      return 'options' in issue && issue.options !== undefined ? formatAlternatives(issue.options) : 'valid';
  }
}
