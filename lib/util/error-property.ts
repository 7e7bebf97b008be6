/** Reads a property of a thrown value. An error from a getter must not replace the original error. */
export function getErrorProperty(thrown: unknown, key: string): unknown {
  try {
    return (thrown as Record<string, unknown> | null | undefined)?.[key];
  } catch {
    return '[Unreadable]';
  }
}

/** Does not use `instanceof Error`, which fails for errors of other realms and for error-like objects. */
export function getErrorText(thrown: unknown, key: 'name' | 'message' | 'stack'): string | undefined {
  const text = getErrorProperty(thrown, key);
  return typeof text === 'string' ? text : undefined;
}
