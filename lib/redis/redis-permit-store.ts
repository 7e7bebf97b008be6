import type { Cluster, Redis } from 'ioredis';
import type {
  LimiterBlocker,
  PermitDemand,
  PermitStore,
  PermitStoreOwner,
} from '../scheduling/permit-store.ts';
import type { RateOptions } from '../scheduling/rate-limiter.ts';
import { getWindowMs, ROUNDING_TOLERANCE } from '../scheduling/sliding-window.ts';
import { noop } from '../util/noop.ts';
import {
  getScriptKeys,
  SYNC_SCRIPT,
  type SyncReply,
  type SyncRequest,
  type TicketMessage,
} from './sync-script.ts';

/** The longest time between two calls of a process that holds or waits for a permit. */
const MAX_SYNC_INTERVAL_MS = 500;
/** A waiting process that misses this many calls loses its position, so that a dead one does not block the queue. */
const MAX_MISSED_SYNC_COUNT = 4;

export interface RedisStoreSettings {
  readonly name: string;
  readonly leaseMs: number;
  readonly maxConcurrency: number;
  readonly rates: readonly RateOptions[];
  readonly errorLog: (error: unknown) => void;
}

interface Ticket {
  readonly demand: PermitDemand;
  readonly message: TicketMessage;
  result: LimiterBlocker | 'pending' | 'granted';
}

/**
 * The counters of a limiter in Redis. The process has a ticket for its first waiter, and at most one more for a
 * borrower. A grant is valid only while its reply is being processed, so that a rate counts real starts.
 */
export class RedisPermitStore implements PermitStore {
  maxConcurrency: number;
  private readonly processId = crypto.randomUUID();
  private readonly keys: string[];
  private readonly syncIntervalMs: number;
  /** By `isBorrowing`. */
  private readonly tickets = new Map<boolean, Ticket>();
  private ticketCount = 0;
  private heldCount = 0;
  /** These three stay until a call that contains them has succeeded. */
  private readonly refunds = new Set<TicketMessage>();
  private pauseEndTime: number | undefined = undefined;
  private concurrencyChange: { readonly value: number } | undefined = undefined;
  private pendingCallCount = 0;
  private isSyncRequested = false;
  private hasFailed = false;
  private timer: NodeJS.Timeout | undefined = undefined;
  private subscriber: Redis | undefined = undefined;

  constructor(
    private readonly owner: PermitStoreOwner,
    private readonly client: Redis | Cluster,
    private readonly settings: RedisStoreSettings,
  ) {
    this.maxConcurrency = settings.maxConcurrency;
    this.keys = getScriptKeys(settings.name, settings.rates);
    this.syncIntervalMs = Math.min(MAX_SYNC_INTERVAL_MS, settings.leaseMs / 3);
  }

  check(demand: PermitDemand, isBorrowing: boolean): LimiterBlocker | 'pending' | undefined {
    const ticket = this.tickets.get(isBorrowing);
    const isCurrent =
      ticket?.demand === demand &&
      (demand.costs ?? []).every((cost, index) => cost === ticket.message.costs![index]);
    const { result } = isCurrent ? ticket : this.replaceTicket(demand, isBorrowing);
    if (result === 'granted') return this.pauseEndTime === undefined ? undefined : 'pause';
    return this.hasFailed || this.client.status !== 'ready' ? 'connection' : result;
  }

  take(demand: PermitDemand, isBorrowing: boolean): void {
    this.tickets.delete(isBorrowing);
    if (!isBorrowing) this.heldCount++;
    this.cancel(demand);
  }

  cancel(demand: PermitDemand): void {
    for (const ticket of this.tickets.values()) if (ticket.demand === demand) this.discardTicket(ticket);
  }

  release(): void {
    this.heldCount--;
    this.requestSync();
  }

  pauseFor(durationMs: number): void {
    this.pauseEndTime = Math.max(this.pauseEndTime ?? 0, performance.now() + durationMs);
    this.requestSync();
  }

  setConcurrency(maxConcurrency: number): void {
    this.maxConcurrency = maxConcurrency;
    this.concurrencyChange = { value: maxConcurrency };
    this.requestSync();
  }

  private get isIdle(): boolean {
    return this.heldCount === 0 && this.tickets.size === 0;
  }

  private replaceTicket(demand: PermitDemand, isBorrowing: boolean): Ticket {
    const oldTicket = this.tickets.get(isBorrowing);
    if (oldTicket !== undefined) this.refunds.add(oldTicket.message);
    const message = { id: `${this.processId}-${this.ticketCount++}`, costs: demand.costs, isBorrowing };
    const ticket: Ticket = { demand, message, result: 'pending' };
    this.tickets.set(isBorrowing, ticket);
    this.requestSync();
    return ticket;
  }

  private discardTicket({ message }: Ticket): void {
    this.tickets.delete(message.isBorrowing);
    this.refunds.add(message);
    this.requestSync();
  }

  /**
   * A call overwrites the held count, so it must not overlap one whose grant may still be used. An idle process has no
   * such call, and sends at once, before the application can close the client.
   */
  private requestSync(): void {
    if (this.isIdle && this.client.status === 'ready') return void this.sync();
    if (this.isSyncRequested) return;
    this.isSyncRequested = true;
    queueMicrotask(() => this.isSyncRequested && this.pendingCallCount === 0 && void this.sync());
  }

  private async sync(): Promise<void> {
    const { keys, pauseEndTime, concurrencyChange } = this;
    const request = this.createRequest();
    const startTime = performance.now();
    let reply: SyncReply | undefined;
    this.isSyncRequested = false;
    this.pendingCallCount++;
    this.armTimer(this.syncIntervalMs);
    try {
      const json = await this.client.eval(SYNC_SCRIPT, keys.length, ...keys, JSON.stringify(request));
      reply = JSON.parse(json as string) as SyncReply;
    } catch (error) {
      // In its own microtask, an `errorLog` that throws cannot interrupt this method.
      if (!this.hasFailed) queueMicrotask(() => this.settings.errorLog(error));
    }
    this.hasFailed = reply === undefined;
    if (reply !== undefined) {
      for (const refund of request.refunds) this.refunds.delete(refund);
      if (this.pauseEndTime === pauseEndTime) this.pauseEndTime = undefined;
      if (this.concurrencyChange === concurrencyChange) this.concurrencyChange = undefined;
      this.maxConcurrency = this.concurrencyChange?.value ?? reply.maxConcurrency ?? Infinity;
      // The lease of a grant in a late reply may have expired.
      if (performance.now() - startTime > this.settings.leaseMs / 2) this.isSyncRequested = true;
      else
        for (const ticket of this.tickets.values())
          ticket.result = reply.results[ticket.message.id] ?? ticket.result;
    }
    this.offerGrants();
    if (--this.pendingCallCount === 0) this.scheduleNextSync(reply?.retryMs);
  }

  private createRequest(): SyncRequest {
    const { leaseMs, maxConcurrency, rates } = this.settings;
    return {
      processId: this.processId,
      channel: this.keys[0]!,
      leaseMs,
      waiterTimeoutMs: this.syncIntervalMs * MAX_MISSED_SYNC_COUNT,
      maxConcurrency,
      rates: rates.map((rate) => ({
        limit: rate.limit * ROUNDING_TOLERANCE,
        perMs: Math.ceil(getWindowMs(rate, true)),
      })),
      heldCount: this.heldCount,
      tickets: Array.from(this.tickets.values(), ({ message }) => message),
      refunds: [...this.refunds],
      pauseMs: this.pauseEndTime && this.pauseEndTime - performance.now(),
      newConcurrency: this.concurrencyChange?.value,
    };
  }

  private offerGrants(): void {
    this.owner.notifyWaiters();
    const unusedTickets = [...this.tickets.values()].filter(({ result }) => result === 'granted');
    for (const ticket of unusedTickets) this.discardTicket(ticket);
    // A demand that still waits gets a new ticket.
    if (unusedTickets.length > 0) this.owner.notifyWaiters();
  }

  private scheduleNextSync(retryMs = Infinity): void {
    if (this.isIdle) this.unsubscribe();
    else if (this.tickets.values().some(({ result }) => result !== 'pending')) this.subscribe();
    if (this.isSyncRequested && !this.hasFailed) return void this.sync();
    if (this.isIdle && (!this.hasFailed || this.client.status === 'end')) clearTimeout(this.timer);
    else this.armTimer(Math.min(Math.ceil(retryMs), this.syncIntervalMs));
  }

  private armTimer(delayMs: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (this.pendingCallCount === 0) return void this.sync();
      // The client is buffering the call, so `check` may now report the connection.
      this.owner.notifyWaiters();
      this.armTimer(this.syncIntervalMs);
    }, delayMs);
    // A lease expires by itself, so only a waiter keeps the process alive.
    if (this.tickets.size === 0) this.timer.unref();
  }

  /** Messages only shorten a wait, since the timer polls too. So errors of this connection are ignored. */
  private subscribe(): void {
    if (this.subscriber !== undefined) return;
    // The overloads of the two `duplicate` methods differ, but both take no argument.
    const subscriber = (this.subscriber = (this.client as Redis).duplicate());
    const wake = (): void => void (this.tickets.size > 0 && this.requestSync());
    subscriber.on('error', noop);
    subscriber.on('message', (_: string, processId: string) => processId === this.processId && wake());
    subscriber.on('ready', () => void subscriber.subscribe(this.keys[0]!).then(wake, noop));
    if (subscriber.status === 'wait') subscriber.connect().catch(noop);
  }

  private unsubscribe(): void {
    this.subscriber?.disconnect();
    this.subscriber = undefined;
  }
}
