import { createRegistry, type Classes, type Registry } from './classes.ts';
import { createDevalueDecoder, encodeWithDevalue } from './devalue-codec.ts';
import { isJsonPrimitive, SerializabilityChecker } from './serializability-checker.ts';

export type { Classes, CodedClass } from './classes.ts';
export { UnstorableError } from './serializability-checker.ts';

/** Converts values to and from one line of well-formed text without NUL. */
export interface Codec {
  readonly registry: Registry;
  /** Throws `UnstorableError` for a value that would not round-trip. */
  encode(value: unknown): string;
  decode(text: string): unknown;
}

const DEVALUE_PREFIX = '~';

/** The encoding is part of the checkpoint format: JSON where that is lossless, or else `~` and devalue's format. */
export function createCodec(classes: Classes = {}): Codec {
  const registry = createRegistry(classes);
  const decodeWithDevalue = createDevalueDecoder(registry);
  return {
    registry,
    encode(value) {
      if (isJsonPrimitive(value)) return JSON.stringify(value);
      const checker = new SerializabilityChecker(registry);
      checker.visit(value);
      return checker.isJson
        ? JSON.stringify(value)
        : DEVALUE_PREFIX + encodeWithDevalue(value, checker.instances);
    },
    decode: (text) =>
      text.startsWith(DEVALUE_PREFIX)
        ? decodeWithDevalue(text.slice(DEVALUE_PREFIX.length))
        : (JSON.parse(text) as unknown),
  };
}
