import type { CheckpointSession } from './session.ts';

/** A value that is already encoded, so that later changes to it do not reach the store. */
export class EncodedValue {
  constructor(readonly text: string) {}
}

/**
 * A set of named records and child namespaces in a checkpoint. Any string is a valid name. All changes of one
 * synchronous section go into the same write. Changes are ignored once the flow has aborted.
 */
export class RecordNamespace {
  constructor(
    readonly session: CheckpointSession,
    private readonly path = '/',
  ) {}

  getChild(name: string): RecordNamespace {
    return new RecordNamespace(this.session, `${this.path}${escapeName(name)}/`);
  }

  listNames(): string[] {
    return this.listEntries(false);
  }

  /** The names of the child namespaces that are not empty. */
  listChildren(): string[] {
    return this.listEntries(true);
  }

  /** Returns the value that was stored before the restart. A second call returns `undefined`. */
  consumeRestored(name: string): unknown {
    const path = this.getPath(name);
    const value = this.session.restored.get(path);
    this.session.restored.delete(path);
    return value;
  }

  /** The name and `consumeRestored` value of each record. Numeric names are in ascending order. */
  consumeAll<T>(): [string, T][] {
    const names = this.listNames().sort((a, b) => Number(a) - Number(b));
    return names.map((name) => [name, this.consumeRestored(name) as T]);
  }

  /** Encodes `value` immediately. An unstorable value fails the flow, with `description` in the message. */
  set(name: string, value: unknown, description = name): void {
    try {
      const { text } = value instanceof EncodedValue ? value : this.session.encodeValue(value, description);
      this.session.set(this.getPath(name), text);
    } catch (error) {
      this.session.fail(error);
    }
  }

  /** Calls `getValue` at the next write. For a value that changes many times between two writes. */
  setLazy(name: string, getValue: () => unknown, description = name): void {
    this.session.set(this.getPath(name), () => this.session.encodeValue(getValue(), description).text);
  }

  delete(name: string): void {
    this.session.set(this.getPath(name), undefined);
  }

  /** Deletes the records at every depth. */
  clear(): void {
    for (const path of this.session.index.listRecords(this.path)) this.session.set(path, undefined);
  }

  private getPath(name: string): string {
    return this.path + escapeName(name);
  }

  private listEntries(isNamespace: boolean): string[] {
    return this.session.index
      .listChildren(this.path)
      .filter((path) => path.endsWith('/') === isNamespace)
      .map((path) => unescapeName(path.slice(this.path.length, isNamespace ? -1 : undefined)));
  }
}

// Escapes UTF-16 code units, so that every string, even an empty or ill-formed one, has a distinct ASCII name.
function escapeName(name: string): string {
  return name.replace(/[^\w.-]/g, (unit) => `%${unit.charCodeAt(0).toString(16).padStart(4, '0')}`) || '%';
}

function unescapeName(name: string): string {
  return name.replace(/%(.{4})?/g, (_, code?: string) =>
    code ? String.fromCharCode(parseInt(code, 16)) : '',
  );
}
