import type { AsyncContext } from '../util/async-context.ts';
import type { Call, CallObserver } from './call.ts';
import type { Definition, NodeInstance } from './definition.ts';
import type { Flow } from './flow.ts';
import { NO_META, type Meta } from './meta.ts';
import type { Provenance } from './provenance.ts';
import type { Run } from './run.ts';
import type { CheckpointedTask, TaskGroup } from './task-group.ts';

/** A scope that receives the errors of background branches. */
export interface ErrorBoundary {
  readonly outerBoundary: ErrorBoundary | undefined;
  /** Returns whether it has started a handler on `run`. */
  catchError(error: unknown, run: Run): boolean;
}

/** A transaction commits when its last child has ended. */
export interface OpenTransaction extends TaskGroup {
  readonly handle: unknown;
  /** The async context from before the outermost transaction opened. */
  readonly outerAsyncContext: AsyncContext;
  /** Rolls back, for work in the transaction whose error has no other caller. */
  fail(error: unknown): void;
  /** Called with each error that fails a run in the transaction, before any handler or retry. */
  onRunError(error: unknown): void;
}

/** Whoever waits for a call to return. */
export interface Sender {
  readonly isWaiting: boolean;
  readonly run?: Run | undefined;
  /** For a stage of a chain, the sender of the chain's input. */
  readonly chainSender?: Sender;
  /** Only a `send` has it. Adds `value` to its result without emitting it, as a duplicate input needs. */
  recordOutput?(value: unknown): void;
}

/** What a `send` of a started flow learns from all the work that stems from it. */
export interface RequestListener {
  onBranchFailed(): void;
  /** A graph has dropped tokens of the input after its call had returned. */
  onDropped(): void;
  /** `instance`, which supports priorities, has received `call`. */
  onQueued(call: Call, instance: NodeInstance): void;
  onAttemptStarted(run: Pick<Run, 'attempt' | 'call'>): void;
  onPublished(value: unknown): void;
  /** Whether `call` has the very input that was sent, which only scopes have passed on. */
  isOwnInput(call: Call): boolean;
  /** A node has given `id` to that input. */
  onIdentified(id: string): void;
  /** Returns true if the sender will receive this branch error of `run`, which then needs no report. */
  takeBranchError(run: Run, error: unknown): boolean;
}

/** What an input inherits from the nodes and runs around it. Each level has its own copy, which is then not modified. */
export class CallEnvironment {
  taskGroup: TaskGroup;
  errorBoundary: ErrorBoundary | undefined;
  transaction: OpenTransaction | undefined;
  meta: Readonly<Meta>;
  /** Whoever waits for the call to return, and `run` if this node is that run's body. A piped input has no sender. */
  sender: Sender | undefined;
  /** The enclosing node, and the observer of its call: one step of the path to the root. */
  node: Definition | undefined;
  parentObserver: CallObserver | undefined;
  parent: Provenance | undefined;
  /** The id that the input derives from its parent run or from an acknowledged output. */
  id: string | undefined;
  /** Identifies the nearest enclosing partition, which shares its inner invocations with no other. */
  partition: object | undefined;
  /** Identifies the nearest enclosing batch, whose records join no other batch's invocation. */
  batch: object | undefined;
  checkpointedTask: CheckpointedTask | undefined;
  /** The `send` of a started flow that this input stems from. */
  request: RequestListener | undefined;
  /** The id that `send` or an `id` option has given the input. */
  inputId: string | undefined;
  /** The priority that `send` or `setPriority` has given the input. It overrides a `priority` option. */
  priority: number | undefined;

  constructor(
    readonly flow: Flow,
    original?: CallEnvironment,
  ) {
    this.taskGroup = original?.taskGroup ?? flow;
    this.errorBoundary = original?.errorBoundary;
    this.transaction = original?.transaction;
    this.meta = original?.meta ?? NO_META;
    this.sender = original?.sender;
    this.node = original?.node;
    this.parentObserver = original?.parentObserver;
    this.parent = original?.parent;
    this.id = original?.id;
    this.partition = original?.partition;
    this.batch = original?.batch;
    this.checkpointedTask = original?.checkpointedTask;
    this.request = original?.request;
    this.inputId = original?.inputId;
    this.priority = original?.priority;
  }

  /** The environment inside `node`, which `observer` has called. */
  static createChild(node: Definition, observer: CallObserver): CallEnvironment {
    const environment = observer.environment.copy();
    environment.node = node;
    environment.parentObserver = observer;
    return environment;
  }

  copy(): CallEnvironment {
    return new CallEnvironment(this.flow, this);
  }
}

/** The nearest environment, from `start` outward, whose enclosing node satisfies `predicate`. */
export function findAncestor(
  start: CallEnvironment | undefined,
  predicate: (node: Definition) => boolean,
): CallEnvironment | undefined {
  while (start?.node !== undefined && !predicate(start.node)) start = start.parentObserver?.environment;
  return start?.node && start;
}
