import type { Signature } from '../../../checkpoint/identity.ts';
import type { Meta } from '../../../core/meta.ts';
import type { NodeModel } from '../../model.ts';
import type { GraphEvent } from '../../tokens.ts';
import type { GraphPlan } from '../plan.ts';
import type { Tokens } from '../token-list.ts';

// What a graph stores. These names and shapes are part of format 1.
//
//   head                  a Head
//   values/<key>          one of the instance's values
//   valueLogs/<id>/<run>/<n>  a ValueLogRecord of one run of the unfinished work with that id
//   outputs/<n>           output tokens that have not settled in the next node
//   retained*/            outputs that no node received: see RetainedOutputs
//   root/                 the activity's scope. Each scope has:
//     work/<n>            a WorkRecord, numbered in creation order
//     counts/<node>       the node's next sequence number
//     ended               present once nothing more may start in it
//     scopes/<n>/         the scope of an open structured node
//     containers/<node>/  the records of a parallel or iterative
//     crossed/<id>        how many tokens an unfinished partition or branch has sent out, by edge
//     crossed/<id>/<hash> the same by path hash, if the head has `hasLineageIds`

export interface Head {
  /** The next number for a record or a scope. */
  sequence: number;
  /** How many inputs have been dispatched. */
  arrivals: number;
  /** How many of those the source replays, and their digest. */
  replayed: number;
  digest: number;
  stage: 'new' | 'initialized' | 'finalized';
  /** Whether the ids inside partitions and branches come from path hashes. Otherwise they come from counters. */
  hasLineageIds?: true;
}

export interface ValueEntry {
  readonly isPresent: boolean;
  readonly value: unknown;
}

/** `count` consecutive reads with the result `read`, or without it, writes. */
export interface ValueOperation {
  count: number;
  readonly read?: ValueEntry;
}

/** Operations on `key` that its stored value already includes. */
export interface ValueLogRecord {
  readonly key: string;
  readonly operations: readonly ValueOperation[];
}

/** Records with the same number belong to the same inputs, and `null` stands for the instance. It may be absent. */
export type OwnerId = number | null | undefined;

/** The part of a lineage that work needs after a restart. */
export interface LineageRecord {
  readonly meta: Readonly<Meta>;
  /** The invocation, arrival, partition and offset of its provenance. */
  readonly place: readonly [number, number, number, number];
  readonly owner?: OwnerId;
}

export interface TaskFields {
  readonly node: number;
  readonly number: number;
  readonly tokens: Tokens;
}

export type TaskDetails =
  | { readonly kind: 'firing'; readonly event?: GraphEvent | undefined }
  | { readonly kind: 'routing'; readonly routes: readonly number[]; readonly isFromHandler: boolean }
  | { readonly kind: 'wait'; readonly dueAt: number }
  | { readonly kind: 'structured'; readonly scope?: StoredScope | undefined }
  | { readonly kind: 'fork' }
  // An arrival at a parallel or iterative. With `arrival`, the container stores its tokens under that number.
  | { readonly kind: 'expansion'; readonly arrival?: number }
  // Its first token is the fork's record, and `number` is that of the fork's firing.
  | { readonly kind: 'branch'; readonly index: number };

export interface StoredScope {
  readonly folder: string;
  readonly id: string;
}

export type DepositRecord =
  | { readonly kind: 'offered' | 'parked'; readonly route: number; readonly tokens: Tokens }
  | { readonly kind: 'gathered'; readonly tokens: Tokens };

export type StoredTask = TaskFields & TaskDetails & { readonly cause: LineageRecord };
export type StoredDeposit = DepositRecord & { readonly owner?: OwnerId };
export type WorkRecord = StoredTask | StoredDeposit;

/** The path hash of crossing tokens. In a checkpoint without `hasLineageIds`, the id of their edge. */
export type CrossingKey = string | number;

/** Records refer to nodes and edges by id, so stored work fits only a graph with the same signature. */
export function createSignature({ nodes, edges }: GraphPlan): Signature {
  const signature: Record<string, string> = { 'the node': 'activity' };
  for (const { id, name, model, parent, options } of nodes) {
    const { chunkSize = 1, interleave, reentrant, waitForAny } = options;
    const properties = [
      parent === undefined
        ? `activity ${JSON.stringify(name)}`
        : `${createStoredLabel(model)} in node ${parent.id}`,
      'nodes' in model && 'type' in model && `of ${model.type}`,
      chunkSize !== 1 && `chunkSize ${chunkSize}`,
      interleave && 'interleaved',
      reentrant && 'reentrant',
      waitForAny && 'waiting for any',
    ];
    signature[`node ${id}`] = properties.filter(Boolean).join(', ');
  }
  for (const { id, source, target, outputType = 'control', weight } of edges) {
    signature[`flow ${id}`] = `${outputType} from ${source.name} to ${target.name}, weight ${weight}`;
  }
  return signature;
}

/** The text is stored, so it must not follow the wording of validation messages. */
function createStoredLabel(model: NodeModel): string {
  if (model.kind === 'initial') return 'initial node';
  const kind = model.kind.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  return `${kind} ${JSON.stringify('name' in model ? model.name : model.type)}`;
}
