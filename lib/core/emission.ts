/**
 * What travels with one synchronous `next`. RxJS has no backpressure, so a receiver without capacity calls `pause`,
 * and later `resume`, once each. The emission of a checkpointed output also has an `ack`: see `getAck`.
 */
export interface Emission {
  readonly producer: DemandGraphNode | undefined;
  /** The run whose output this is, if any. */
  readonly emittingRun?: { readonly owner: { readonly identity: object } } | undefined;
  /** The `OutputOrigin` of an output that is not emitted by its run. */
  readonly outputOrigin?: object | undefined;
  /** For an emitter that is not a run, what the ids of its outputs begin with. */
  readonly outputIdPrefix?: string | undefined;
  /** For an output that was buffered, where it came from. */
  readonly bufferedOutput?: BufferedOutput | undefined;
  pause(): void;
  resume(): void;
}

/** An output with the source of its id, which a checkpoint needs after the emitting run has ended. */
export class BufferedOutput {
  constructor(
    readonly value: unknown,
    readonly idPrefix: string | undefined,
    readonly attempt: number | undefined,
  ) {}
}

let currentEmission: Emission | undefined;

export function getCurrentEmission(): Emission | undefined {
  return currentEmission;
}

/** Makes `emission` the current one, and returns the previous one, which the caller must restore in `finally`. */
export function swapEmission(emission: Emission | undefined): Emission | undefined {
  const previous = currentEmission;
  currentEmission = emission;
  return previous;
}

/** Calls `action` with `emission` as the current one. `undefined` hides the current one from user code. */
export function withEmission(emission: Emission | undefined, action: () => void): void;
export function withEmission<T>(
  emission: Emission | undefined,
  action: (argument: T) => void,
  argument: T,
): void;
export function withEmission<T>(
  emission: Emission | undefined,
  action: (argument?: T) => void,
  argument?: T,
): void {
  if (emission === currentEmission) return action(argument);
  const previous = swapEmission(emission);
  try {
    action(argument);
  } finally {
    currentEmission = previous;
  }
}

/** An emission that calls `onResume` when its last pause has ended. */
export class BackpressureCounter implements Emission {
  outputIdPrefix: string | undefined = undefined;
  outputOrigin: object | undefined = undefined;
  bufferedOutput: BufferedOutput | undefined = undefined;
  private pauseCount = 0;

  constructor(
    readonly producer: DemandGraphNode | undefined,
    private readonly onResume: () => void,
  ) {}

  get isPaused(): boolean {
    return this.pauseCount > 0;
  }

  pause(): void {
    this.pauseCount++;
  }

  resume(): void {
    if (--this.pauseCount === 0) this.onResume();
  }
}

/** A flow in the graph of which flow pauses which. One whose output returns through a Subject must not pause itself. */
export class DemandGraphNode {
  private downstreamNodes: Set<DemandGraphNode> | undefined = undefined;
  private upstreamNodes: Set<DemandGraphNode> | undefined = undefined;

  /** Records that this flow may pause the producer of `emission`. Returns false if that would close a cycle. */
  tryAddEdge({ producer }: Emission): boolean {
    if (producer === undefined || this.upstreamNodes?.has(producer)) return true;
    if (this.hasPathTo(producer)) return false;
    (this.upstreamNodes ??= new Set()).add(producer);
    (producer.downstreamNodes ??= new Set()).add(this);
    return true;
  }

  disconnect(): void {
    this.upstreamNodes?.forEach((node) => node.downstreamNodes?.delete(this));
    this.downstreamNodes?.forEach((node) => node.upstreamNodes?.delete(this));
    this.upstreamNodes = this.downstreamNodes = undefined;
  }

  private hasPathTo(target: DemandGraphNode): boolean {
    const reached = new Set<DemandGraphNode>([this]);
    for (const node of reached) node.downstreamNodes?.forEach((next) => reached.add(next));
    return reached.has(target);
  }
}
