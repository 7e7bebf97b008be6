export type { AnyTask, InputOf, RemoteOptions, RemoteStep, StepOf } from '../remote/remote-step.ts';
export { bullmq, type BullmqOptions } from './bullmq.ts';
export type { JobContext } from './cancellation-poller.ts';
export type { JobData } from './messages.ts';
export { serve, type ServeOptions } from './serve.ts';
