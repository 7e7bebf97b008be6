export type { FlowControls, FlowState } from './flow-store.ts';
export { useFlow, type LiveFlow } from './use-flow.ts';
