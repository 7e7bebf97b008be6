import type { Flow } from '../core/flow.ts';

const drainingFlows = /* @__PURE__ */ new WeakSet<Flow>();
/** For each flow that a pause has blocked, one callback per monitor. */
const drainListeners = /* @__PURE__ */ new WeakMap<Flow, Set<() => void>>();

/** Makes `flow` ignore the pause of every monitor from now on. Other flows of those monitors stay paused. */
export function overridePauses(flow: Flow): void {
  drainingFlows.add(flow);
  const listeners = drainListeners.get(flow);
  drainListeners.delete(flow);
  listeners?.forEach((listener) => listener());
}

/** Whether a pause applies to `flow`. If it does, `onOverride` is called when that changes. */
export function checkPauseApplies(flow: Flow, onOverride: () => void): boolean {
  if (drainingFlows.has(flow)) return false;
  drainListeners.getOrInsertComputed(flow, () => new Set()).add(onOverride);
  return true;
}
