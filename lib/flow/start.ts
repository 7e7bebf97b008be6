/// <reference lib="esnext.disposable" preserve="true" />
import { defer, type Observable } from 'rxjs';
import { getDefinition } from '../core/definition.ts';
import { getStoppedKeys } from '../core/key-reset.ts';
import type { Branch, NodeRef } from '../core/node-types.ts';
import type { InputId } from '../options/input-id.ts';
import { validateOptions, validateValue } from '../options/validate-options.ts';
import { createValidator, listenerValidator, schedulerValidator } from '../options/validators.ts';
import { ExternalRequest } from './external-request.ts';
import { ExternalSend } from './external-send.ts';
import type { InputState } from './input-list.ts';
import {
  StartedFlowController,
  type DrainCounts,
  type DrainOptions,
  type SendOptions,
  type StartOptions,
} from './started-flow-controller.ts';

/** One output of an input, given what its `send` resolves with. */
type ReplyItem<Reply, Out> =
  Reply extends Branch<infer Item> ? Item : Reply extends readonly (infer Item)[] ? Item : Out;

/** A running flow. Its members may be destructured. */
export interface StartedFlow<In, Out, Reply> {
  /** Resolves when the node returns: a fork once it has a slot, any other node when it is done. */
  readonly send: (input: In, options?: SendOptions) => Promise<Reply>;
  /** Resolves with the input's last output, or `undefined` if it has none. Its error goes only to this promise. */
  readonly sendRequest: (input: In, options?: SendOptions) => Promise<ReplyItem<Reply, Out> | undefined>;
  /** The node's outputs. It is hot. Only the outputs of resumed work are kept, for its first subscriber. */
  readonly output$: Observable<Out>;
  /** Refuses further sends, and finishes what was sent. It rejects if the flow itself has failed. */
  readonly drain: (options?: DrainOptions) => Promise<DrainCounts>;
  /** Aborts what runs, without waiting for it, and drops what waits. */
  readonly stop: () => void;
  /** Settles as `drain` does when the flow has ended, for any reason. It is safe to ignore. */
  readonly closed: Promise<DrainCounts>;
  /** The sent inputs that wait, run or have failed, oldest first. At most 1,000 failed ones are kept. */
  readonly listInputs: () => readonly InputState<In>[];
  /** Emits `listInputs()` on subscription and after changes, which it coalesces. Unchanged items keep their identity. */
  readonly inputs$: Observable<readonly InputState<In>[]>;
  /** Cancels a waiting or running input, or removes a failed one from the list. Returns whether `id` was listed. */
  readonly cancelInput: (id: InputId) => boolean;
  /** Sends a failed input again, with its id, metadata and priority. Returns whether `id` was listed as failed. */
  readonly retryInput: (id: InputId) => boolean;
  /** Changes the priority of an input that has not started. Returns whether `id` was listed. */
  readonly setPriority: (id: InputId, priority: number) => boolean;
  /** Lets records with `key` run again in every fork of the flow, after `perKey.stopOnError` has stopped it. */
  readonly resetKey: (key: unknown) => void;
  /** Drains, at the end of an `await using` block. */
  readonly [Symbol.asyncDispose]: () => Promise<void>;
}

/**
 * Starts a node as a service that takes inputs from any number of callers.
 *
 * @example
 * const orders = start(fork(callSlowApi, { maxWaitMs: 30_000 }));
 * await orders.send(order, { meta: { tenant } });
 */
export function start<In, Out, Reply>(
  node: NodeRef<In, Out, Reply>,
  options: StartOptions = {},
): StartedFlow<In, Out, Reply> {
  const isNode = (value: unknown): boolean => getDefinition(value) !== undefined;
  validateValue('start', 'the first argument', node, createValidator('a node, such as fork(step)', isNode));
  const validOptions = validateOptions('start', options, {
    errorLog: listenerValidator,
    scheduler: schedulerValidator,
  });
  const controller = new StartedFlowController(getDefinition(node)!, validOptions);
  return {
    send: (input, sendOptions) =>
      controller.submit(new ExternalSend(controller, input), sendOptions, 'send') as Promise<Reply>,
    sendRequest: (input, sendOptions) =>
      controller.submit(new ExternalRequest(controller, input), sendOptions, 'sendRequest') as Promise<never>,
    output$: controller.outputs.output$ as Observable<Out>,
    drain: (drainOptions) => controller.drain(drainOptions),
    stop: () => controller.stop(),
    closed: controller.drainResult.promise,
    listInputs: () => controller.inputController.listInputs() as readonly InputState<In>[],
    inputs$: defer(() => controller.inputController.channel.inputs$ as Observable<readonly InputState<In>[]>),
    cancelInput: (id) => controller.inputController.cancelInput(id),
    retryInput: (id) => controller.inputController.retryInput(id),
    setPriority: (id, priority) => controller.inputController.setPriority(id, priority),
    resetKey: (key) => getStoppedKeys(controller.flow).forEach((stoppedKeys) => stoppedKeys.resetKey(key)),
    [Symbol.asyncDispose]: async () => void (await controller.drain()),
  };
}
