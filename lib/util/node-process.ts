/** Node's modules are looked up here, not imported, so that the library loads in browsers. */
export const nodeProcess = /* @__PURE__ */ (() =>
  (globalThis as { process?: Partial<NodeJS.Process> }).process)();
