import { createCallObserver, type Call, type CallObserver } from '../../core/call.ts';
import { START_SENTINEL, type NodeInstance } from '../../core/definition.ts';
import { DefinitionError } from '../../core/errors.ts';
import { COMPLETED, createFailedOutcome } from '../../core/outcome.ts';
import { propagateDetachedError } from '../../core/unpooled-run.ts';
import type { ExpansionInstance } from '../../nodes/expansion/expansion-instance.ts';
import { OutputTracker } from '../ack/output-tracker.ts';
import type { Signature } from '../identity.ts';
import type { CheckpointSession } from '../session.ts';
import { CheckpointedExpansion } from './checkpointed-expansion.ts';

/** Wraps `expansion` in a node that opens its checkpoint when the flow starts. */
export function withCheckpoint(expansion: ExpansionInstance, session: CheckpointSession): NodeInstance {
  const { identity } = expansion;
  const { flow } = session;
  let instance: CheckpointedExpansion | undefined;

  function openCheckpoint(startCall: Call): CheckpointedExpansion {
    const { observer } = startCall;
    session.open(createSignature(expansion), (root) => {
      flow.addFinalizer(() => {
        if (opened.isEmpty && flow.getFinalOutcome().ok) root.clear();
      });
      session.isFinishedAtStop = () => opened.isEmittingLastAggregate;
      const tracker = new OutputTracker(root, observer);
      opened.resume(root, (input, index) => createRestoredObserver(observer, input, index), tracker);
    });
    const opened = new CheckpointedExpansion(expansion, session, true);
    flow.addCloseListener(() => opened.advance());
    startCall.end(COMPLETED);
    return opened;
  }

  /** Sends a restored arrival's outputs to `sink`, and propagates its error as a detached error. */
  function createRestoredObserver(sink: CallObserver, input: unknown, arrivalIndex: number): CallObserver {
    const environment = sink.environment.copy();
    const observer: CallObserver = createCallObserver(environment, sink, (outcome, isCallerError) => {
      if (!isCallerError || outcome.status !== 'failed') return;
      if (outcome.isErrorDelivered && environment.errorBoundary === undefined) return;
      outcome.isErrorDelivered = true;
      const { asyncContext } = environment.flow;
      propagateDetachedError(identity, { input, arrivalIndex, observer }, asyncContext, outcome.error);
    });
    return observer;
  }

  return {
    submit(call) {
      if (call.input === START_SENTINEL) instance = openCheckpoint(call);
      else if (instance === undefined)
        call.end(createFailedOutcome(createPlacementError(identity.definition.name)));
      else instance.submit(call);
    },
  };
}

export function createPlacementError(name: string): DefinitionError {
  return new DefinitionError(
    `${name}: a node with a checkpoint must be piped or started, by itself or inside tryCatch. ` +
      'A restart cannot restore the run that sent to it. Move the checkpoint option to the outermost node',
  );
}

export function createSignature({ config, identity }: ExpansionInstance): Signature {
  return {
    'the node': config.isSequential ? 'iterative' : 'parallel',
    name: identity.definition.name,
    chunkSize: config.chunkSize,
    interleave: config.arrivals === 'interleave',
    reentrant: config.arrivals === 'reentrant',
    output: config.output === 'aggregate' ? 'aggregate' : 'streamed',
  };
}
