import {
  context,
  isSpanContextValid,
  SpanStatusCode,
  trace,
  type Context,
  type Attributes,
  type Span,
  type Tracer,
} from '@opentelemetry/api';
import type { Call } from '../core/call.ts';
import type { NodeIdentity } from '../core/definition.ts';
import { formatValue } from '../core/errors.ts';
import { COMPLETED, type Outcome } from '../core/outcome.ts';
import type { Run } from '../core/run.ts';
import { getErrorText } from '../util/error-property.ts';
import { getErrorType } from './error-type.ts';

/** Records instrumentation events as spans. */
export class SpanRecorder {
  private readonly senderContexts = new WeakMap<Call, Context>();
  private readonly runs = new WeakMap<Run, Span>();
  private readonly invocations = new WeakMap<NodeIdentity, Map<number, Span>>();

  constructor(private readonly tracer: Tracer) {}

  // Only the first event of a call is guaranteed to run in its sender's async context.
  onQueued(_identity: NodeIdentity, call: Call): void {
    this.getSenderContext(call);
  }

  onInvocation(
    identity: NodeIdentity,
    type: 'opened' | 'closed',
    invocation: number,
    call?: Call,
    failure?: Outcome,
  ): void {
    const openSpans = this.invocations.getOrInsertComputed(identity, () => new Map());
    if (type === 'opened') {
      const { name } = identity.definition;
      const sender = this.getSenderContext(call!);
      const attributes = { 'rx_activity.node': name, 'rx_activity.invocation': invocation };
      openSpans.set(invocation, this.startSpan(`${name} invocation`, attributes, sender));
    } else {
      endSpan(openSpans.get(invocation), failure ?? COMPLETED);
      openSpans.delete(invocation);
    }
  }

  onStarted(run: Run): void {
    const { identity, position } = run.owner;
    const { id, node, invocation, arrival, partition, offset } = run.getProvenance();
    const sender = this.getSenderContext(run.call);
    const invocationSpan = this.invocations.get(identity)?.get(invocation);
    const kind = position.view ? 'partition' : identity.definition.isBackground ? 'branch' : 'run';
    const attributes = {
      'rx_activity.node': node,
      'rx_activity.id': id,
      'rx_activity.arrival': arrival,
      ...(position.view && {
        'rx_activity.invocation': invocation,
        'rx_activity.partition': partition,
        'rx_activity.offset': offset,
      }),
    };
    const parent = invocationSpan === undefined ? sender : trace.setSpan(sender, invocationSpan);
    const span = this.startSpan(`${node} ${kind}`, attributes, sender, parent);
    this.runs.set(run, span);
    // Handlers, retries and disposers also run in this context, and so with the span active.
    const { asyncContext } = run;
    const active = trace.setSpan(sender, span);
    run.asyncContext = {
      run: (action, argument) =>
        asyncContext.run(() => context.with(active, action, undefined, argument), undefined),
    };
  }

  onRetried(run: Run, error: unknown): void {
    const span = this.runs.get(run);
    span?.recordException(toException(error));
    span?.addEvent('retry', { 'rx_activity.attempt': run.attempt + 1 });
  }

  onEnded(run: Run): void {
    endSpan(this.runs.get(run), run.outcome);
  }

  private startSpan(name: string, attributes: Attributes, sender: Context, parent = sender): Span {
    const spanContext = trace.getSpanContext(sender);
    const links = spanContext && isSpanContextValid(spanContext) ? [{ context: spanContext }] : [];
    return this.tracer.startSpan(name, { attributes, links }, parent);
  }

  private getSenderContext(call: Call): Context {
    return this.senderContexts.getOrInsertComputed(call, () => context.active());
  }
}

function endSpan(span: Span | undefined, { status, error }: Outcome): void {
  if (span === undefined) return;
  span.setAttribute('rx_activity.outcome', status);
  if (status === 'failed') {
    const exception = toException(error);
    span.recordException(exception);
    span.setAttribute('error.type', exception.name);
    span.setStatus({ code: SpanStatusCode.ERROR, message: exception.message });
  }
  span.end();
}

function toException(error: unknown): { name: string; message: string; stack?: string } {
  return {
    name: getErrorType(error),
    message: typeof error === 'string' ? error : (getErrorText(error, 'message') ?? formatValue(error)),
    stack: getErrorText(error, 'stack'),
  };
}
