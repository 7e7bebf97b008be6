import type { CallEnvironment, RequestListener } from '../core/call-environment.ts';
import type { Call } from '../core/call.ts';
import type { Definition, NodeInstance } from '../core/definition.ts';
import { getCurrentEmission, withEmission } from '../core/emission.ts';
import type { Flow } from '../core/flow.ts';
import { beginWaitForFlow } from '../core/limited-run.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Run } from '../core/run.ts';
import { SendRequest } from '../core/send-request.ts';
import type { Sink } from '../core/sink.ts';
import { TaskGroup } from '../core/task-group.ts';
import { addAbortListener } from '../util/abort-listener-registry.ts';
import type { InputList, InputState, ListedInput } from './input-list.ts';

/** What a send reports to its started flow. */
export interface SendTarget extends Sink {
  readonly flow: Flow;
  readonly definition: Definition;
  readonly counts: { completed: number; failed: number };
  readonly inputs: InputList<ExternalSend>;
  /** The node, for a send that has an id. */
  readonly deduplicator: NodeInstance;
  recordSendOutcome(outcome: Outcome): void;
}

/** Everything that one send has started. The send counts as completed only when all of it has ended. */
class SendTaskGroup extends TaskGroup implements RequestListener {
  /** The count that the send adds to when it settles, unless its own call failed or was dropped. */
  status: 'completed' | 'failed' | undefined = 'completed';
  attempt = 0;
  progress: unknown = undefined;
  /** The latest call of the send's own input in a fork, at any depth of scopes. */
  queued: { readonly call: Call; readonly instance: NodeInstance } | undefined = undefined;
  /** The first child is the send's own call, which retained the flow before this group was created. */
  protected override childCount = 1;

  constructor(private readonly send: ExternalSend) {
    super(send.sink.flow);
  }

  onQueued(call: Call, instance: NodeInstance): void {
    if (!this.send.hasSettled && this.isOwnCall(call)) this.queued = { call, instance };
  }

  onAttemptStarted(run: Pick<Run, 'attempt' | 'call'>): void {
    if (run.attempt <= this.attempt || !this.isOwnCall(run.call)) return;
    this.attempt = run.attempt;
    this.send.sink.inputs.markChanged();
  }

  onPublished(value: unknown): void {
    if (this.send.hasSettled) return;
    this.progress = value;
    this.send.sink.inputs.markChanged();
  }

  isOwnInput({ input, environment }: Call): boolean {
    return (
      (environment.sender?.chainSender ?? environment.sender) === this.send &&
      environment.parent === undefined &&
      Object.is(input, this.send.input)
    );
  }

  onIdentified(id: string): void {
    if (!this.send.hasSettled) this.send.sink.inputs.setId(this.send, id);
  }

  takeBranchError(run: Run, error: unknown): boolean {
    return this.isOwnCall(run.call) && this.send.takeBranchError(error);
  }

  onBranchFailed(): void {
    this.status &&= 'failed';
  }

  onDropped(): void {
    this.status = undefined;
  }

  // Outputs that wait downstream do not delay the count.
  override retainInBackground(): void {
    this.parent!.retainInBackground();
  }

  override releaseInBackground(): void {
    this.parent!.releaseInBackground();
  }

  protected override onSettled(): void {
    const { flow, counts } = this.send.sink;
    if (this.status !== undefined && !flow.isStopped) counts[this.status]++;
    this.status = undefined;
  }

  /** Whether `call` has the send's own input, and not one that a step has sent with `ctx.send`. */
  private isOwnCall(call: Call): boolean {
    let environment: CallEnvironment | undefined = call.environment;
    while (environment !== undefined && environment.sender?.recordOutput === undefined)
      environment = environment.parentObserver?.environment;
    return environment === undefined || environment.sender === this.send;
  }
}

/** One `send` of a started flow. */
export class ExternalSend extends SendRequest implements ListedInput<ExternalSend> {
  previous: ExternalSend | undefined = undefined;
  next: ExternalSend | undefined = undefined;
  declare id?: string;
  declare state?: InputState;
  private cachedEnvironment: CallEnvironment | undefined = undefined;
  /** Set if `input` has been cleared, so that it cannot be sent again. */
  declare isInputReleased?: true;
  declare private removeAbortListener: (() => void) | undefined;

  constructor(
    readonly sink: SendTarget,
    public input: unknown,
  ) {
    super();
  }

  protected get flow(): Flow {
    return this.sink.flow;
  }

  protected get target(): Definition {
    return this.sink.definition;
  }

  /** Created on first use, because a send that waits in a fork needs none. */
  get environment(): CallEnvironment {
    if (this.cachedEnvironment !== undefined) return this.cachedEnvironment;
    const environment = this.flow.environment.copy();
    environment.sender = this;
    environment.taskGroup = environment.request = new SendTaskGroup(this);
    return (this.cachedEnvironment = environment);
  }

  get hasEnvironment(): boolean {
    return this.cachedEnvironment !== undefined;
  }

  get hasSettled(): boolean {
    return this.outcome !== undefined;
  }

  send(signal: AbortSignal | undefined): Promise<unknown> {
    if (signal !== undefined) this.removeAbortListener = addAbortListener(signal, this.cancelSend.bind(this));
    this.sink.inputs.add(this);
    const promise = this.sendInput(this.input, this.flow);
    if (this.isWaiting) this.deferSettlement(beginWaitForFlow(this.flow));
    return promise;
  }

  override onConsumed(isAwait: boolean, hasBothCallbacks: boolean): void {
    super.onConsumed(isAwait, hasBothCallbacks);
    if (!this.hasSettled) this.deferSettlement(beginWaitForFlow(this.flow));
  }

  // A flow that does not use its input list must not retain an input for it.
  onInputReleased(): void {
    if (this.id !== undefined || this.sink.inputs.isUsed) return;
    this.input = undefined;
    this.isInputReleased = true;
  }

  /** Returns whether the promise of the send will reject with `error`. */
  takeBranchError(_error: unknown): boolean {
    return false;
  }

  setPriority(priority: number): void {
    const { queued } = this.environment.request as SendTaskGroup;
    const instance = queued?.instance ?? this.flow.getInstance(this.target);
    if (!this.hasSettled) instance.setPriority?.(queued?.call ?? this.call!, priority);
    this.environment.priority = priority;
  }

  /** Returns `state` if that is still accurate. */
  getState(id: string): InputState {
    const { input, outcome, state } = this;
    const { attempt = 0, progress } = (this.cachedEnvironment?.request ?? {}) as Partial<SendTaskGroup>;
    const status = outcome !== undefined ? 'failed' : attempt > 0 ? 'running' : 'waiting';
    return state?.id === id &&
      state.status === status &&
      state.attempt === attempt &&
      Object.is(state.progress, progress)
      ? state
      : { id, input, status, attempt, progress, error: outcome?.error };
  }

  protected override submitCall(call: Call): void {
    if (getCurrentEmission() !== undefined) withEmission(undefined, this.submitCall.bind(this), call);
    else if (this.cachedEnvironment?.inputId === undefined) super.submitCall(call);
    else this.sink.deduplicator.submit(call);
  }

  protected onRequestSettled(outcome: Outcome): void {
    this.removeAbortListener?.();
    if (outcome.status === 'failed' && !outcome.ok && !outcome.isCaught) this.sink.inputs.markFailed(this);
    else this.sink.inputs.remove(this);
    if (outcome.status === 'completed') return;
    (this.environment.taskGroup as SendTaskGroup).status = undefined;
    this.sink.recordSendOutcome(outcome);
  }
}
