import { FlowClosedError, formatValue, InputError } from '../../core/errors.ts';
import type { Meta } from '../../core/meta.ts';
import { getRun, RunContext } from '../../core/run-context.ts';
import type { Run } from '../../core/run.ts';
import { validateValue } from '../../options/validate-options.ts';
import type { ActionContext, GraphContext } from '../contexts.ts';
import type { Vertex } from '../graph-index.ts';
import { tokenTypeValidator, type Token, type TokenType } from '../tokens.ts';
import { appendTokens, filterByType, NO_TOKENS, type Tokens } from './token-list.ts';

/** The work that provides the `values` of a context. With a checkpoint, changes are stored together with that work. */
export type ValuesSource = Pick<GraphContext, 'values'>;

export class GraphRunContext extends RunContext implements GraphContext {
  readonly #source: ValuesSource;

  constructor(run: Run, source: ValuesSource) {
    super(run);
    this.#source = source;
  }

  get values(): Map<string, unknown> {
    return this.#source.values;
  }
}

/** The `ctx` of one attempt of a firing or a handler. */
export class FiringContext extends GraphRunContext implements ActionContext {
  readonly #tokens: Tokens;
  #output: Token[] | undefined;
  #forwardedTypes: string[] | undefined;

  constructor(run: Run, source: ValuesSource, tokens: Tokens) {
    super(run, source);
    this.#tokens = tokens;
  }

  static getOutput(ctx: FiringContext): Tokens {
    return ctx.#output ?? NO_TOKENS;
  }

  get tokens(): ActionContext['tokens'] {
    return <T>(type: TokenType<T>) =>
      filterByType(this.#tokens, this.#getTypeName(type)).map(({ value }) => value as T);
  }

  get output(): ActionContext['output'] {
    return (type, value) => this.#emit([{ type: this.#getTypeName(type), value }]);
  }

  get outputRange(): ActionContext['outputRange'] {
    return (type, values) => {
      const name = this.#getTypeName(type);
      if (typeof values !== 'object' || values === null || !(Symbol.iterator in values)) {
        throw new InputError(
          `${this.provenance.node}: outputRange takes an array or another synchronous iterable, but got ` +
            `${formatValue(values)}. Use output for one value, and collect an asynchronous source first.`,
        );
      }
      this.#emit([...values].map((value) => ({ type: name, value })));
    };
  }

  get forward(): ActionContext['forward'] {
    return (type) => {
      const name = this.#getTypeName(type);
      if (this.#forwardedTypes?.includes(name)) return;
      this.#forwardedTypes = [...(this.#forwardedTypes ?? []), name];
      this.#emit(filterByType(this.#tokens, name).slice());
    };
  }

  #getTypeName(type: Pick<TokenType<unknown>, 'kind' | 'name'>): string {
    if (type?.kind !== 'token') validateValue(this.provenance.node, 'the type', type, tokenTypeValidator);
    return type.name;
  }

  #emit(tokens: Token[]): void {
    const run = getRun(this);
    if (run.cancellation !== undefined) return;
    if (run.hasEnded) {
      throw new FlowClosedError(
        `${this.provenance.node}: output was emitted after the action completed. Await the work that emits it.`,
      );
    }
    this.#output = this.#output === undefined ? tokens : appendTokens(this.#output, tokens);
  }
}

/** An error, with the arguments and the context of its handler. */
export interface ErrorInfo {
  readonly error: unknown;
  readonly origin: Vertex;
  readonly tokens: Tokens;
  readonly meta: Readonly<Meta>;
  /** The input of the fork branch that failed. */
  readonly record?: unknown;
  /** What a handler outside the graph receives for a restored input, if not `tokens`. */
  readonly input?: unknown;
  /** The failed work. A handler's changes to `values` are stored with it. */
  readonly source: ValuesSource;
}
