import { formatValue } from '../core/errors.ts';
import type { GraphEvent, Token } from './tokens.ts';

/** No accept-event node was armed for the event when it arrived. */
export class UnmatchedEventError extends Error {
  override readonly name = 'UnmatchedEventError';
  readonly code = 'UNMATCHED_EVENT';

  constructor(
    activityName: string,
    readonly event: GraphEvent,
  ) {
    const type = formatValue(event.event);
    super(
      `${activityName}: no acceptEvent node is armed for event ${type}. Send the event after the node is armed, ` +
        `or declare it with event(${type}, { whenUnmatched: 'ignore' }).`,
    );
  }
}

/** A scope ended while tokens were waiting for a join, a flow's weight or an event. */
export class StrandedTokensError extends Error {
  override readonly name = 'StrandedTokensError';
  readonly code = 'STRANDED_TOKENS';

  constructor(
    scopeName: string,
    /** The names of the nodes at which the tokens were waiting. */
    readonly nodes: readonly string[],
    readonly tokens: readonly Token[],
  ) {
    const count = tokens.length === 1 ? '1 token was' : `${tokens.length} tokens were`;
    super(
      `${scopeName}: ${count} still waiting at ${nodes.map(formatValue).join(', ')} when the scope ended. ` +
        'Supply the missing tokens or events, lower the weight, or end the scope with a final node.',
    );
  }
}

/** An input was waiting in an instance when an error ended that instance. `cause` is that error. */
export class DiscardedInputError extends Error {
  override readonly name = 'DiscardedInputError';
  readonly code = 'INPUT_DISCARDED';

  constructor(activityName: string, cause: unknown) {
    super(
      `${activityName}: the input was discarded before it completed, because an unhandled error ended the instance. ` +
        'Handle that error with catch, or set the checkpoint option.',
      { cause },
    );
  }
}
