import type { CallEnvironment } from '../core/call-environment.ts';
import { printError } from '../core/errors.ts';
import type { Flow } from '../core/flow.ts';
import { createUniqueId } from '../core/provenance.ts';
import { captureOutput } from './ack/output-ids.ts';
import { CheckpointWriter, type Change } from './checkpoint-writer.ts';
import { CheckpointError, createStoreError } from './errors.ts';
import type { Identity, Signature } from './identity.ts';
import { waitForKeyRelease, registerKeyRelease } from './key-release.ts';
import { PathIndex } from './path-index.ts';
import { readCheckpoint, type CheckpointContents } from './read-checkpoint.ts';
import { EncodedValue, RecordNamespace } from './record-namespace.ts';
import type { CheckpointStore, StoreSession } from './store.ts';
import { UnstorableError, type Codec } from './values/codec.ts';
import { computeFingerprint, type StateReader } from './values/fingerprint.ts';
import { createStateReader } from './values/hidden-state.ts';

export type SourceKind = 'live' | 'replayed';

/** When an output that no node receives counts as processed. */
export type AcknowledgeMode = 'onSettle' | 'onEmit';

export interface SessionSettings {
  readonly store: CheckpointStore;
  readonly key: string;
  readonly source: SourceKind;
  readonly acknowledge: AcknowledgeMode;
  readonly codec: Codec;
}

/** One flow's access to one checkpoint, from the flow's start to its end. A failure here fails and aborts the flow. */
export class CheckpointSession {
  /** Stable across restarts while any work is stored. Valid once the checkpoint is open. */
  id = '';
  readonly key: string;
  readonly source: SourceKind;
  readonly index = new PathIndex();
  readonly restored = new Map<string, unknown>();
  /**
   * A stop deletes every record if the source has completed and this returns true. A consumer such as
   * `firstValueFrom` stops the flow as it receives the last output.
   */
  isFinishedAtStop: (() => boolean) | undefined = undefined;
  /** Present once the checkpoint is open. */
  writer!: CheckpointWriter;
  private opening: Promise<void> | undefined = undefined;
  private atomicDepth = 0;
  private openListeners: (() => void)[] | undefined = [];
  private readState: StateReader | undefined = undefined;
  private readonly abortController = new AbortController();

  constructor(
    readonly settings: SessionSettings,
    readonly flow: Flow,
  ) {
    this.key = settings.key;
    this.source = settings.source;
    flow.captureOutput = captureOutput;
  }

  /** Reads the checkpoint, and calls `onOpened` unless the flow aborts first. Call it before the flow has any work. */
  open(signature: Signature, onOpened: (root: RecordNamespace) => void): void {
    const { flow } = this;
    flow.retain();
    flow.addTeardown(() => this.close());
    flow.track({ stop: () => this.abortController.abort() });
    this.opening = this.read({ source: this.source, ...signature }).then(
      () => {
        const listeners = this.openListeners!;
        this.openListeners = undefined;
        for (const listener of listeners) if (flow.abortState === undefined) listener();
        if (flow.abortState === undefined) flow.asyncContext.run(onOpened, new RecordNamespace(this));
      },
      (error) => this.fail(error),
    );
    this.opening.then(() => flow.release(), printError);
  }

  /** Calls `listener` now if the checkpoint is open, or else just before `onOpened`. A failed open never calls it. */
  onOpen(listener: () => void): void {
    if (this.openListeners === undefined) listener();
    else this.openListeners.push(listener);
  }

  /**
   * Hashes `value` with this checkpoint's version of the fingerprint, so the checkpoint must be open. A value whose
   * state cannot be read aborts the flow, and the caller's partial update is not written.
   */
  getFingerprint(value: unknown, seed?: number): number {
    try {
      return computeFingerprint(value, seed, this.readState);
    } catch (cause) {
      const problem = `the input cannot be fingerprinted: ${cause instanceof Error ? cause.message : String(cause)}`;
      if (this.flow.abortState === undefined)
        this.updateAtomically(() =>
          this.fail(new CheckpointError('CHECKPOINT_UNSTORABLE', this.key, problem, { cause })),
        );
      return 0;
    }
  }

  /** Whether the source emits this input again after a restart. Runs and upstream checkpoints do not. */
  isReplayed({ parent, taskGroup }: CallEnvironment): boolean {
    return this.source === 'replayed' && parent === undefined && taskGroup.acknowledgeEarly === undefined;
  }

  /** May be called before the checkpoint is open. `description` names an unstorable value in the error. */
  encodeValue(value: unknown, description: string): EncodedValue {
    try {
      return new EncodedValue(this.settings.codec.encode(value));
    } catch (cause) {
      const problem = `in ${description}, ${cause instanceof UnstorableError ? cause.message : String(cause)}`;
      throw new CheckpointError('CHECKPOINT_UNSTORABLE', this.key, problem, { cause });
    }
  }

  set(path: string, change: Change): void {
    if (this.flow.abortState !== undefined) return;
    if (change !== undefined) this.index.add(path);
    else if (!this.index.remove(path)) return;
    this.writer.set(path, change);
  }

  /** If the flow aborts inside `update`, every unwritten change is discarded. */
  updateAtomically(update: () => void): void {
    this.atomicDepth++;
    try {
      update();
    } finally {
      this.atomicDepth--;
    }
  }

  fail(error: unknown): void {
    const { flow } = this;
    if (flow.isStopped) {
      // A stopped flow is expected to be fenced off by its successor.
      if ((error as CheckpointError | undefined)?.code !== 'CHECKPOINT_NOT_OWNER') printError(error);
      return;
    }
    flow.retain();
    flow.fail(error);
    flow.abort(error);
    flow.release();
  }

  private async read(signature: Signature): Promise<void> {
    const { store, key, codec } = this.settings;
    const { signal } = this.abortController;
    let contents: CheckpointContents | undefined;
    const getContents = (records: ReadonlyMap<string, string>): CheckpointContents =>
      contents?.records === records ? contents : readCheckpoint(key, records, signature, codec);
    // A flow that has aborted, or cannot resume the records, must not fence off the current owner.
    const validate = (records: ReadonlyMap<string, string>): void => {
      signal.throwIfAborted();
      contents = getContents(records);
    };
    await waitForKeyRelease(store, key);
    if (this.flow.abortState !== undefined) return;
    let session: StoreSession;
    try {
      session = await store.open(key, { validate, signal });
    } catch (error) {
      if (signal.aborted) return;
      throw createStoreError(key, 'open', error);
    }
    try {
      this.restore(session, getContents(session.records), signature);
    } catch (error) {
      await session.close().catch(printError);
      throw error;
    }
  }

  private restore(session: StoreSession, contents: CheckpointContents, signature: Signature): void {
    const { registry } = this.settings.codec;
    const identity: Identity = contents.identity ?? {
      id: createUniqueId(),
      signature,
      fingerprint: { version: 2, classTags: Array.from(registry.values(), ({ tag }) => tag) },
    };
    this.readState = identity.fingerprint && createStateReader(registry, identity.fingerprint.classTags);
    for (const [path, value] of contents.values) {
      this.index.add(path);
      this.restored.set(path, value);
    }
    // The store may retain `validate`, and through it `contents`.
    contents.values.clear();
    this.id = identity.id;
    this.writer = new CheckpointWriter(this, session, contents.checksums, JSON.stringify(identity));
  }

  private close(): void {
    const { flow } = this;
    const closeWriter = (): Promise<void> | undefined =>
      (this.writer as CheckpointWriter | undefined)?.close(this.atomicDepth > 0);
    if (flow.isStopped && flow.hasSourceCompleted && flow.getFinalOutcome().ok && this.isFinishedAtStop?.())
      for (const path of this.index.listRecords('/')) this.writer.set(path, undefined);
    flow.retain();
    const closed = closeWriter() ?? this.opening!.then(closeWriter);
    registerKeyRelease(this.settings.store, this.key, closed);
    void closed.catch(printError).then(() => flow.release());
  }
}
