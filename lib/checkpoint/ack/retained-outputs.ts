import { SourceReader } from '../../sources/source-reader.ts';
import type { EncodedValue, RecordNamespace } from '../record-namespace.ts';
import { CallbackAckCounter, type AckCounter } from './ack-counter.ts';

/** An output that no node received. `value` is absent for an empty array. */
export interface RetainedOutput {
  readonly sequence: number;
  readonly id: string;
  readonly value: EncodedValue | undefined;
}

/** `/retained/<sequence>`. Consecutive empty arrays share one record, which counts them. */
interface RetainedRecord {
  readonly id: string;
  emptyCount: number;
}

interface RestoredOutput {
  /** Shared by the outputs of one record, which is deleted when all of them are acknowledged. */
  readonly record: { readonly name: string; unacknowledgedCount: number };
  readonly id: string;
  readonly value: unknown;
}

/** The outputs of finished work that no node received. They stay stored until the job ends, and a resume emits them again. */
export class RetainedOutputs {
  /** How many restored outputs have not been emitted, or have not settled in the node that received them. */
  private unsettledCount: number;
  private readonly records: RecordNamespace;
  private readonly values: RecordNamespace;
  private readonly waiters: (() => void)[] = [];
  private restored: RestoredOutput[] | undefined;
  private state: 'restored' | 'replaying' | 'replayed';
  private nextSequence: number;
  private emptyRun: { readonly name: string; readonly record: RetainedRecord } | undefined = undefined;

  constructor(root: RecordNamespace) {
    this.records = root.getChild('retained');
    this.values = root.getChild('retainedValues');
    const entries = this.records.consumeAll<RetainedRecord>();
    this.nextSequence = Number(entries.at(-1)?.[0] ?? -1) + 1;
    this.restored = entries.flatMap(([name, record]) => this.restore(name, record));
    this.unsettledCount = this.restored.length;
    this.state = entries.length === 0 ? 'replayed' : 'restored';
  }

  /** Whether every restored output has been emitted again, apart from `exceptCount`, and none was lost. */
  isSettled(exceptCount = 0): boolean {
    return this.unsettledCount <= exceptCount;
  }

  createOutput(id: string, value: EncodedValue | undefined): RetainedOutput {
    return { sequence: this.nextSequence++, id, value };
  }

  store({ sequence, id, value }: RetainedOutput): void {
    const name = String(sequence);
    if (value === undefined) {
      const run = (this.emptyRun ??= { name, record: { id, emptyCount: 0 } });
      run.record.emptyCount++;
      this.records.setLazy(run.name, () => run.record);
    } else {
      this.emptyRun = undefined;
      this.records.set(name, { id, emptyCount: 0 } satisfies RetainedRecord);
      this.values.set(name, value);
    }
  }

  /** Whether the restored outputs have been emitted. If not, `retry` is called when they have. */
  waitUntilReplayed(retry: () => void): boolean {
    if (this.state !== 'replayed') this.waiters.push(retry);
    return this.state === 'replayed';
  }

  /** Emits the restored outputs in order, with backpressure. `emit` returns whether one was received. Runs once. */
  replay(emit: (work: AckCounter, id: string, value: unknown) => boolean): void {
    if (this.state !== 'restored') return;
    const { flow } = this.records.session;
    const finish = (): void => {
      if (this.state === 'replayed') return;
      this.state = 'replayed';
      registration.remove();
      void reader.close();
      for (const retry of this.waiters.splice(0)) retry();
      flow.release();
    };
    const next = ({ record, id, value }: RestoredOutput): void => {
      const work: AckCounter = new CallbackAckCounter(flow, (isNacked) => {
        if (!isNacked || work.isUnacknowledged) this.unsettledCount--;
        if (isNacked || --record.unacknowledgedCount > 0) return;
        this.records.delete(record.name);
        this.values.delete(record.name);
      });
      if (!emit(work, id, value)) work.markUnacknowledged();
      work.release();
    };
    const reader = new SourceReader(this.restored!, { next, complete: finish, error: finish });
    const registration = flow.track({ stop: finish });
    this.state = 'replaying';
    this.restored = undefined;
    flow.retain();
    reader.start();
  }

  private restore(name: string, { id, emptyCount }: RetainedRecord): RestoredOutput[] {
    const record = { name, unacknowledgedCount: emptyCount || 1 };
    if (emptyCount === 0) return [{ record, id, value: this.values.consumeRestored(name) }];
    return Array.from({ length: emptyCount }, (_, index) => ({ record, id: `${id}#${index}`, value: [] }));
  }
}
