import { getDefinition, type Definition } from '../../core/definition.ts';
import { DefinitionError } from '../../core/errors.ts';
import type { Branch, Node, NodeRef } from '../../core/node-types.ts';
import { createOperator } from '../../core/pipe.ts';
import { validateValue } from '../../options/validate-options.ts';
import { createValidator } from '../../options/validators.ts';
import { Deduplicator } from '../deduplication/with-deduplication.ts';
import { ChainInstance } from './chain-instance.ts';

/** What sending to a chain gives: a branch if any of the `Replies` of its stages is one, and else its outputs. */
export type ChainReply<Replies, Out> = [Extract<Replies, Branch<unknown>>] extends [never]
  ? Out[]
  : Branch<Out>;

/** The stages of each chain. A chain inside another is replaced by its stages. */
const stagesByChain = /* @__PURE__ */ new WeakMap<Definition, readonly Definition[]>();

/**
 * Joins nodes into one, in which each output of a stage is an input of the next. Metadata, provenance and scopes pass
 * from stage to stage, and backpressure passes back. For more than ten stages, chain the chains.
 *
 * @example
 * const importer = start(chainNodes(fork(parse), fork(enrich), mapBatches(insertRows, { maxSize: 500 })));
 */
export function chainNodes<In, Out1, Reply1>(
  stage1: NodeRef<In, Out1, Reply1>,
): Node<In, Out1, ChainReply<Reply1, Out1>>;
export function chainNodes<In, Out1, Out2, Reply1, Reply2>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
): Node<In, Out2, ChainReply<Reply1 | Reply2, Out2>>;
export function chainNodes<In, Out1, Out2, Out3, Reply1, Reply2, Reply3>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
): Node<In, Out3, ChainReply<Reply1 | Reply2 | Reply3, Out3>>;
export function chainNodes<In, Out1, Out2, Out3, Out4, Reply1, Reply2, Reply3, Reply4>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
): Node<In, Out4, ChainReply<Reply1 | Reply2 | Reply3 | Reply4, Out4>>;
export function chainNodes<In, Out1, Out2, Out3, Out4, Out5, Reply1, Reply2, Reply3, Reply4, Reply5>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
  stage5: NodeRef<Out4, Out5, Reply5>,
): Node<In, Out5, ChainReply<Reply1 | Reply2 | Reply3 | Reply4 | Reply5, Out5>>;
export function chainNodes<
  In,
  Out1,
  Out2,
  Out3,
  Out4,
  Out5,
  Out6,
  Reply1,
  Reply2,
  Reply3,
  Reply4,
  Reply5,
  Reply6,
>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
  stage5: NodeRef<Out4, Out5, Reply5>,
  stage6: NodeRef<Out5, Out6, Reply6>,
): Node<In, Out6, ChainReply<Reply1 | Reply2 | Reply3 | Reply4 | Reply5 | Reply6, Out6>>;
export function chainNodes<
  In,
  Out1,
  Out2,
  Out3,
  Out4,
  Out5,
  Out6,
  Out7,
  Reply1,
  Reply2,
  Reply3,
  Reply4,
  Reply5,
  Reply6,
  Reply7,
>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
  stage5: NodeRef<Out4, Out5, Reply5>,
  stage6: NodeRef<Out5, Out6, Reply6>,
  stage7: NodeRef<Out6, Out7, Reply7>,
): Node<In, Out7, ChainReply<Reply1 | Reply2 | Reply3 | Reply4 | Reply5 | Reply6 | Reply7, Out7>>;
export function chainNodes<
  In,
  Out1,
  Out2,
  Out3,
  Out4,
  Out5,
  Out6,
  Out7,
  Out8,
  Reply1,
  Reply2,
  Reply3,
  Reply4,
  Reply5,
  Reply6,
  Reply7,
  Reply8,
>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
  stage5: NodeRef<Out4, Out5, Reply5>,
  stage6: NodeRef<Out5, Out6, Reply6>,
  stage7: NodeRef<Out6, Out7, Reply7>,
  stage8: NodeRef<Out7, Out8, Reply8>,
): Node<In, Out8, ChainReply<Reply1 | Reply2 | Reply3 | Reply4 | Reply5 | Reply6 | Reply7 | Reply8, Out8>>;
export function chainNodes<
  In,
  Out1,
  Out2,
  Out3,
  Out4,
  Out5,
  Out6,
  Out7,
  Out8,
  Out9,
  Reply1,
  Reply2,
  Reply3,
  Reply4,
  Reply5,
  Reply6,
  Reply7,
  Reply8,
  Reply9,
>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
  stage5: NodeRef<Out4, Out5, Reply5>,
  stage6: NodeRef<Out5, Out6, Reply6>,
  stage7: NodeRef<Out6, Out7, Reply7>,
  stage8: NodeRef<Out7, Out8, Reply8>,
  stage9: NodeRef<Out8, Out9, Reply9>,
): Node<
  In,
  Out9,
  ChainReply<Reply1 | Reply2 | Reply3 | Reply4 | Reply5 | Reply6 | Reply7 | Reply8 | Reply9, Out9>
>;
export function chainNodes<
  In,
  Out1,
  Out2,
  Out3,
  Out4,
  Out5,
  Out6,
  Out7,
  Out8,
  Out9,
  Out10,
  Reply1,
  Reply2,
  Reply3,
  Reply4,
  Reply5,
  Reply6,
  Reply7,
  Reply8,
  Reply9,
  Reply10,
>(
  stage1: NodeRef<In, Out1, Reply1>,
  stage2: NodeRef<Out1, Out2, Reply2>,
  stage3: NodeRef<Out2, Out3, Reply3>,
  stage4: NodeRef<Out3, Out4, Reply4>,
  stage5: NodeRef<Out4, Out5, Reply5>,
  stage6: NodeRef<Out5, Out6, Reply6>,
  stage7: NodeRef<Out6, Out7, Reply7>,
  stage8: NodeRef<Out7, Out8, Reply8>,
  stage9: NodeRef<Out8, Out9, Reply9>,
  stage10: NodeRef<Out9, Out10, Reply10>,
): Node<
  In,
  Out10,
  ChainReply<Reply1 | Reply2 | Reply3 | Reply4 | Reply5 | Reply6 | Reply7 | Reply8 | Reply9 | Reply10, Out10>
>;
export function chainNodes(...nodes: unknown[]): Node<unknown, unknown, unknown> {
  if (nodes.length === 0)
    throw new DefinitionError(
      'chainNodes: there are no stages; pass nodes, as in chainNodes(fork(parse), fork(save))',
    );
  const nodeValidator = createValidator(
    'a node, such as fork(step)',
    (value) => getDefinition(value) !== undefined,
  );
  const stages = nodes.flatMap((node, index) => {
    const stage = getDefinition(validateValue('chainNodes', `stage ${index + 1}`, node, nodeValidator))!;
    return stagesByChain.get(stage) ?? stage;
  });
  const definition: Definition = {
    name: 'chainNodes',
    hasInputQueue: stages[0]!.hasInputQueue,
    isBackground: stages.some(({ isBackground }) => isBackground),
    startsWithFlow: stages[0]!.startsWithFlow,
    scheduler: stages.find(({ scheduler }) => scheduler !== undefined)?.scheduler,
    instantiate(identity) {
      const chain = new ChainInstance(identity, stages);
      const firstStage = identity.flow.getInstance(stages[0]!);
      return firstStage instanceof Deduplicator ? firstStage.extendTo(chain, identity) : chain;
    },
  };
  stagesByChain.set(definition, stages);
  return createOperator(definition);
}
