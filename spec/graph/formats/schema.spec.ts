import { Ajv2020 } from 'ajv/dist/2020.js';
import { format, resolveConfig } from 'prettier';
import { toJSON } from 'rx-activity/graph';
import { describe, expect, it } from 'vitest';
import * as z from 'zod/mini';
import { createSchema } from '../../../lib/graph/formats/schema.ts';
import shipped from '../../../lib/graph/formats/schema.json' with { type: 'json' };
import { createFullGraph } from './samples.ts';

const { schema, definitions } = createSchema();

/** The descriptions in `schema.json`, by the name of the definition. */
const DESCRIPTIONS: Record<string, string> = {
  name: 'The name of a node, which is unique in the whole activity.',
  type: 'The name of a token type.',
  reference: 'A name in the registry. It is looked up, never evaluated.',
  seconds: 'Whole seconds. 0 means no timeout.',
  flow: 'Carries the tokens of `type` to `target`. With no `type` it carries control.',
  handler: 'Handles errors of the class `error`, or all of them.',
  retry: 'The retry policy of a failed run.',
  node: 'A node. Its `kind` determines its other properties.',
};

/** Yields every copy of `value` in which one property or item is replaced or missing, or one property is added. */
function* generateMutants(value: unknown): Generator<unknown> {
  yield* [null, '', 'Infinity', 0, -1, 1.5, 2000, true, [], {}];
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      for (const mutant of generateMutants(item)) yield value.with(index, mutant);
    }
  } else if (typeof value === 'object' && value !== null) {
    yield { ...value, extra: 1 };
    for (const [key, item] of Object.entries(value)) {
      yield Object.fromEntries(Object.entries(value).filter(([other]) => other !== key));
      for (const mutant of generateMutants(item)) yield { ...value, [key]: mutant };
    }
  }
}

describe('the published JSON Schema', () => {
  it('matches the schema of fromJSON (vitest --update regenerates it)', async () => {
    const filepath = `${import.meta.dirname}/../../../lib/graph/formats/schema.json`;
    const metadata = z.registry<z.core.GlobalMeta>();
    metadata.add(schema, { title: 'An activity graph of rx-activity' });
    for (const [id, definition] of Object.entries(definitions))
      metadata.add(definition, { id, description: DESCRIPTIONS[id] });
    const text = JSON.stringify(z.toJSONSchema(schema, { metadata }));
    await expect(await format(text, { ...(await resolveConfig(filepath)), filepath })).toMatchFileSnapshot(
      filepath,
    );
  });

  it("accepts the output of toJSON, and agrees with fromJSON's schema on every single mutation of it", () => {
    const isValid = new Ajv2020({ strict: true }).compile(shipped);
    const json = toJSON(createFullGraph());
    expect(isValid(json)).toBe(true);

    const mutants = json.nodes.flatMap((node) => [...generateMutants({ ...json, nodes: [node] })]);
    expect(mutants.filter((mutant) => isValid(mutant) !== schema.safeParse(mutant).success)).toEqual([]);
    expect(new Set(mutants.map((mutant) => isValid(mutant)))).toEqual(new Set([true, false]));
  });
});
