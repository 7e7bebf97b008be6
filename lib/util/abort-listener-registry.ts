import { Queue } from './queue.ts';

type AbortSignalListener = (reason: unknown) => void;

interface Registry extends EventListenerObject {
  readonly listeners: Queue<AbortSignalListener>;
}

/** One event listener per signal, however many sends share it: more would be slow, and Node would print a warning. */
const registries = /* @__PURE__ */ new WeakMap<AbortSignal, Registry>();

function createRegistry(signal: AbortSignal): Registry {
  const listeners = new Queue<AbortSignalListener>();
  // Newest first, so that no waiting input starts in a slot that an older one releases.
  const handleEvent = (): void =>
    listeners
      .toArray()
      .reverse()
      .forEach((listener) => listener(signal.reason));
  return { listeners, handleEvent };
}

/** Calls `listener` when `signal` aborts. Returns the function that removes it. */
export function addAbortListener(signal: AbortSignal, listener: AbortSignalListener): () => void {
  const registry = registries.getOrInsertComputed(signal, createRegistry);
  if (registry.listeners.size === 0) signal.addEventListener('abort', registry);
  const node = registry.listeners.push(listener);
  return () => {
    node.remove();
    if (registry.listeners.size === 0) signal.removeEventListener('abort', registry);
  };
}
