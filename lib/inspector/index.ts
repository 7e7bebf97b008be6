export { inspect, type InspectOptions, type Inspector, type ReportOptions } from './inspect.ts';
export type { ErrorGroup, FlowCount, InvocationSpan, NodeSummary, RunSpan, Snapshot } from './snapshot.ts';
