import type { Flow } from './flow.ts';

/** The state of a node that has stopped keys. */
export interface StoppedKeys {
  resetKey(key: unknown): void;
}

/** A flow cannot enumerate its nodes, so those that have a stopped key register here. */
const stoppedKeysByFlow = /* @__PURE__ */ new WeakMap<Flow, Set<StoppedKeys>>();

/** The nodes of `flow`, at any depth, that have a stopped key. Each adds and deletes itself. */
export function getStoppedKeys(flow: Flow): Set<StoppedKeys> {
  return stoppedKeysByFlow.getOrInsertComputed(flow, () => new Set());
}
