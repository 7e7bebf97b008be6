import { useEffect, useMemo, useSyncExternalStore, type DependencyList } from 'react';
import type { NodeRef } from '../core/node-types.ts';
import type { Monitor } from '../flow/monitor.ts';
import { validateValue } from '../options/validate-options.ts';
import { arrayValidator, createValidator, functionValidator } from '../options/validators.ts';
import { FlowStore, getInitialState, type FlowControls, type FlowState } from './flow-store.ts';

export type LiveFlow<In, Out, Reply> = FlowState & FlowControls<In, Out, Reply>;

/**
 * Runs a node while the component is mounted and `dependencies` are unchanged. The stats and controls apply to the
 * nodes that receive `monitor`. On a server, `build` is never called.
 *
 * @example
 * const { send, stats, pause } = useFlow((monitor) => fork(upload, { monitor }));
 */
export function useFlow<In, Out, Reply>(
  build: (monitor: Monitor) => NodeRef<In, Out, Reply>,
  dependencies: DependencyList = [],
): LiveFlow<In, Out, Reply> {
  const builderValidator = createValidator(
    'a function such as (monitor) => fork(step, { monitor })',
    functionValidator.accepts,
  );
  validateValue('useFlow', 'the first argument', build, builderValidator);
  validateValue('useFlow', 'the dependencies', dependencies, arrayValidator);

  // The constructor has no side effects, so React may discard a store.
  const store = useMemo(() => new FlowStore(build), dependencies);
  useEffect(() => store.mount(), [store]);
  const state = useSyncExternalStore(store.subscribe, store.getState, getInitialState);
  return useMemo(() => ({ ...state, ...store.controls }), [state, store]);
}
