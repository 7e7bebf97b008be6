import {
  CheckpointedExpansion,
  type CreateRestoredObserver,
} from '../../../checkpoint/expansion/checkpointed-expansion.ts';
import type { RecordNamespace } from '../../../checkpoint/record-namespace.ts';
import type { Call } from '../../../core/call.ts';
import { NodeIdentity } from '../../../core/definition.ts';
import { formatValue } from '../../../core/errors.ts';
import type { ExpansionInstance } from '../../../nodes/expansion/expansion-instance.ts';
import type { Vertex } from '../../graph-index.ts';
import type { InputFailure } from '../input-failure.ts';
import type { Lineage } from '../lineage.ts';
import type { GraphCheckpoint } from './graph-checkpoint.ts';
import type { DepositRecord, WorkRecord } from './records.ts';

export interface RecordHandle {
  readonly name: string;
  /** The write that includes the record. */
  readonly writeSequence: number;
}

/** The stored state of one scope. Partitions and branches have none, because they run again from their start. */
export class ScopeCheckpoint {
  readonly counts: RecordNamespace;
  readonly crossings: RecordNamespace;
  readonly hasRestoredCrossings: boolean;
  private readonly work: RecordNamespace;
  private readonly containers = new Map<Vertex, CheckpointedExpansion>();
  private readonly failures = new Set<InputFailure>();

  constructor(
    readonly graph: GraphCheckpoint,
    readonly records: RecordNamespace,
  ) {
    this.work = records.getChild('work');
    this.counts = records.getChild('counts');
    this.crossings = records.getChild('crossed');
    this.hasRestoredCrossings = this.crossings.listChildren().length > 0;
  }

  createChild(name: string): ScopeCheckpoint {
    return new ScopeCheckpoint(this.graph, this.records.getChild('scopes').getChild(name));
  }

  /** Deletes and returns the restored work. The caller must store it again in the same write. */
  takeRestoredWork(): WorkRecord[] {
    const entries = this.work.consumeAll<WorkRecord>();
    this.work.clear();
    return entries.map(([, record]) => record);
  }

  /** Most records are deleted before the next write, so none is encoded until then. */
  saveWork(node: Vertex, name: string, record: WorkRecord): RecordHandle {
    const { graph } = this;
    const getRecord = (): WorkRecord => (graph.assignTokenIds(record.tokens), record);
    this.work.setLazy(name, getRecord, `the tokens at ${formatValue(node.name)}`);
    return { name, writeSequence: graph.writer.writeSequence };
  }

  saveDeposit(node: Vertex, record: DepositRecord, { owner }: Lineage): RecordHandle {
    return this.saveWork(node, this.graph.allocateName(), { ...record, owner: this.graph.getOwnerId(owner) });
  }

  saveCount(node: Vertex, count: number): void {
    this.counts.setLazy(String(node.id), () => count);
  }

  /** After a restart, only the scope's output is restored. */
  markEnded(): void {
    this.records.setLazy('ended', () => true);
  }

  /** With `failure`, the record stays until that is handled. */
  deleteRecord(record: RecordHandle | undefined, failure?: InputFailure): void {
    if (failure !== undefined) this.addCleanup(failure, () => this.deleteRecord(record));
    else if (record !== undefined) this.work.delete(record.name);
  }

  /** Calls `cleanup`, which deletes records of this scope, once `failure` is handled, or now if there is none. */
  addCleanup(failure: InputFailure | undefined, cleanup: () => void): void {
    if (failure === undefined) return cleanup();
    this.failures.add(failure);
    failure.addCleanup(() => {
      this.failures.delete(failure);
      cleanup();
    });
  }

  /** The unhandled failures that have records in this scope. */
  listFailures(): InputFailure[] {
    return [...this.failures].filter(({ isHandled }) => !isHandled);
  }

  /** The operator of a parallel or iterative container, which stores its own arrivals. */
  getContainer(node: Vertex): CheckpointedExpansion {
    const rejectArrival = (): never => {
      throw new Error(`the stored arrivals of ${formatValue(node.name)} were not restored with their scope`);
    };
    if (!this.containers.has(node)) this.resumeContainer(node, rejectArrival);
    return this.containers.get(node)!;
  }

  /** Returns the calls of the container's restored arrivals. */
  resumeContainer(node: Vertex, createObserver: CreateRestoredObserver): Call[] {
    const { session } = this.graph;
    const expansion = node.definition.instantiate(new NodeIdentity(node.definition, session.flow));
    const container = new CheckpointedExpansion(expansion as ExpansionInstance, session, false);
    this.containers.set(node, container);
    return container.resume(this.records.getChild('containers').getChild(String(node.id)), createObserver);
  }
}
