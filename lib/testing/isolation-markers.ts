import type { AsyncLocalStorage } from 'node:async_hooks';
import type { Context } from '../core/context.ts';
import type { Meta } from '../core/meta.ts';
import { nodeProcess } from '../util/node-process.ts';
import type { Arrival, Run } from './trace.ts';
import { getLabel } from './format.ts';

const META_KEY = 'rx-activity/testing';

/** A place in the list of owners. Being plain data, it passes through a checkpoint. */
type Marker = number;

const getMarkers = (ctx: Context | undefined): Marker[] =>
  (ctx?.meta[META_KEY] as Marker[] | undefined) ?? [];

/** Leaves a mark in the async context and the metadata of each sender and run, and looks for those of others. */
export class IsolationMarkers {
  private readonly storage: AsyncLocalStorage<Marker> | undefined;
  private readonly owners: (Arrival | Run | undefined)[] = [];
  private readonly inherited = new Map<Arrival, (Marker | undefined)[]>();

  constructor() {
    const hooks = nodeProcess?.getBuiltinModule?.('node:async_hooks');
    this.storage = hooks && new hooks.AsyncLocalStorage();
  }

  /** Runs `action` in the async context of a sender, or in one that belongs to nobody. */
  runAsSender(sender: Arrival | undefined, callback: () => void): void {
    if (this.storage === undefined) callback();
    else this.storage.run(this.createMarker(sender), callback);
  }

  createMeta(sender: Arrival): Meta {
    return { [META_KEY]: [this.createMarker(sender)] };
  }

  /** An input that a run has made may see whatever that run sees. */
  inherit(arrival: Arrival, ctx: Context | undefined): void {
    this.inherited.set(arrival, [this.storage?.getStore(), ...getMarkers(ctx)]);
  }

  onRunStart(run: Run, ctx: Context | undefined): void {
    if (run.items.length === 0) return;
    const marker = this.createMarker(run);
    this.recordLeaks(run, 'async context', [this.storage?.getStore()]);
    this.recordLeaks(run, 'metadata', getMarkers(ctx));
    this.storage?.enterWith(marker);
    ctx?.updateMeta((meta) => {
      ((meta[META_KEY] ??= []) as Marker[]).push(marker);
    });
  }

  onRunEnd(run: Run, ctx: Context | undefined): void {
    this.recordLeaks(run, 'metadata', getMarkers(ctx));
  }

  dispose(): void {
    this.storage?.disable();
  }

  private createMarker(owner: Arrival | Run | undefined): Marker {
    return this.owners.push(owner) - 1;
  }

  private recordLeaks(run: Run, location: string, markers: (Marker | undefined)[]): void {
    for (const marker of markers) {
      const owner = marker === undefined ? undefined : this.owners[marker];
      if (owner === undefined || run.items.length === 0) continue;
      const isOwn = run.items.some(
        (item) => owner.items.includes(item) || this.inherited.get(item.arrival)?.includes(marker),
      );
      if (!isOwn)
        run.leaks.push(
          `the ${location} of ${'step' in owner ? getLabel(owner) : `the sender of ${getLabel(owner)}`}`,
        );
    }
  }
}
