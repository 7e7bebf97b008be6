import type { Edge, Vertex } from '../graph-index.ts';
import type { Token } from '../tokens.ts';
import { mergeDeposits, type Deposit, type DepositContainer } from './deposit.ts';
import { LineageFlag, type Lineage } from './lineage.ts';
import { appendTokens, type Tokens } from './token-list.ts';

/** The tokens on the incoming edges of one node, in one scope. */
export class Marking implements DepositContainer {
  /** By `Edge.index`. An edge whose source has not completed has no array. */
  private readonly deposits: (Deposit[] | undefined)[];
  readonly tokenCounts: number[];
  /** The edges that have reached their weight. */
  private readyEdges: Edge[] = [];

  constructor(private readonly node: Vertex) {
    this.deposits = new Array<undefined>(node.incoming.length).fill(undefined);
    this.tokenCounts = new Array<number>(node.incoming.length).fill(0);
  }

  get canFire(): boolean {
    return this.readyEdges.length >= (this.node.waitsForAny ? 1 : this.node.incoming.length);
  }

  listDeposits(): Deposit[] {
    return this.deposits.flatMap((deposits) => deposits ?? []);
  }

  isReady(edge: Edge): boolean {
    return this.deposits[edge.index] !== undefined && this.tokenCounts[edge.index]! >= edge.weight;
  }

  addDeposit(deposit: Deposit): void {
    const edge = deposit.edge!;
    const wasReady = this.isReady(edge);
    (this.deposits[edge.index] ??= []).push(deposit);
    this.tokenCounts[edge.index]! += deposit.tokens.length;
    if (!wasReady && this.isReady(edge)) this.readyEdges.push(edge);
  }

  removeDeposit(deposit: Deposit): void {
    const edge = deposit.edge!;
    const deposits = this.deposits[edge.index];
    const index = deposits?.lastIndexOf(deposit) ?? -1;
    if (deposits === undefined || index === -1) return;
    deposits.splice(index, 1);
    this.tokenCounts[edge.index]! -= deposit.tokens.length;
    if (deposits.length === 0) this.deposits[edge.index] = undefined;
    if (!this.isReady(edge)) this.readyEdges = this.readyEdges.filter((other) => other !== edge);
  }

  /** Removes the tokens of the ready edges, in the declaration order of those, and passes them to `fire`. */
  consumeTokens(trigger: Lineage, fire: (tokens: Tokens, lineage: Lineage) => void): void {
    const tokens: Token[] = [];
    const deposits: Deposit[] = [];
    const edges = this.readyEdges.sort((a, b) => a.index - b.index);
    let isShared = false;
    for (const edge of edges) {
      for (const deposit of this.deposits[edge.index]!) {
        if (edge.outputType !== undefined) appendTokens(tokens, deposit.tokens);
        if (edge.retainsTokens) continue;
        deposits.push(deposit);
        isShared ||= deposit.hasData && !deposit.lineage.belongsTo(trigger.input);
      }
      if (edge.retainsTokens) continue;
      this.deposits[edge.index] = undefined;
      this.tokenCounts[edge.index] = 0;
    }
    this.readyEdges = edges.filter((edge) => edge.retainsTokens);
    fire(tokens, mergeDeposits(isShared ? trigger.withFlag(LineageFlag.Shared) : trigger, deposits));
    // The firing holds their owners now.
    for (const deposit of deposits) deposit.consume();
  }
}
