export { arbitraries, type Numbered } from './arbitraries.ts';
export { checkFlow, LawViolation, type CheckOptions } from './check-flow.ts';
export { WorkError, type Builder, type Kit, type Work } from './kit.ts';
export { lawOf, type Law, type Rerun } from './law.ts';
export { laws } from './laws/index.ts';
export { runStep, type StepOptions, type StepResult } from './run-step.ts';
export type { BodyKind, CrashSource } from './scenario.ts';
export { eventsOf, timeline, type TraceEvent } from './timeline.ts';
export {
  happenedBy,
  holdsSlot,
  isRunning,
  isWaiting,
  isWrittenOff,
  lifeAt,
  succeeded,
  type Arrival,
  type Feed,
  type Item,
  type Moment,
  type Output,
  type Report,
  type Run,
  type Trace,
} from './trace.ts';
