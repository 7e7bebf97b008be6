export type { AnyTask, InputOf, RemoteOptions, RemoteStep, StepOf } from '../remote/remote-step.ts';
export type { ThreadContext } from './messages.ts';
export { threads, type ThreadsOptions } from './threads.ts';
