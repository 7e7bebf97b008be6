import type { Token } from '../tokens.ts';

/** Tokens that are routed together. The array is never mutated after that, so it can be shared. */
export type Tokens = readonly Token[];

/** `id` is assigned by a checkpoint, so that the stored copies of one token are still recognized as duplicates. */
export type StoredToken = Token & { id?: string };

export const NO_TOKENS: Tokens = [];

/** The tokens on a control flow. Only their count is read. */
export const CONTROL_TOKENS: Tokens = [{ type: '', value: undefined }];

export function filterByType(tokens: Tokens, type: string): Tokens {
  for (const token of tokens) if (token.type !== type) return tokens.filter((each) => each.type === type);
  return tokens;
}

/** Keeps the first occurrence of each token. */
export function removeDuplicates(tokens: Tokens): Tokens {
  if (tokens.length < 2) return tokens;
  const seen = new Set<unknown>();
  return tokens.filter((token: StoredToken) => seen.size < seen.add(token.id ?? token).size);
}

/** Like `push(...tokens)`, which overflows the stack for a large array. */
export function appendTokens(list: Token[], tokens: Tokens): Token[] {
  for (const token of tokens) list.push(token);
  return list;
}

export function stripIds(tokens: Tokens): Token[] {
  return tokens.map(({ type, value }) => ({ type, value }));
}
