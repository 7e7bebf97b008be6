import type { StoredFile } from './file-store.ts';

export interface Upload extends StoredFile {
  readonly received: ReadonlySet<number>;
  readonly error?: unknown;
}

export type Change =
  | { readonly id: string; readonly file: File }
  | { readonly id: string; readonly received: readonly number[] }
  | { readonly id: string; readonly error: unknown }
  | { readonly id: string; readonly removed: true };

export function applyChange(uploads: readonly Upload[], change: Change): readonly Upload[] {
  const isTarget = ({ id }: Upload): boolean => id === change.id;
  if ('removed' in change) return uploads.filter((upload) => !isTarget(upload));
  if ('file' in change)
    return uploads.some(isTarget) ? uploads : [...uploads, { ...change, received: new Set() }];
  return uploads.map((upload) => {
    if (!isTarget(upload)) return upload;
    if ('error' in change) return { ...upload, error: change.error };
    return { ...upload, received: new Set([...upload.received, ...change.received]) };
  });
}
