import type { Context } from './context.ts';
import { findInheritedOption, reportSecondaryError } from './error-propagation.ts';
import { DefinitionError, formatValue } from './errors.ts';
import { applyRecipe, type Meta } from './meta.ts';
import type { Provenance } from './provenance.ts';
import type { Run } from './run.ts';

/** The `ctx` of a run. Every member is created on first use, so a step pays only for what it reads. */
export class RunContext implements Context {
  readonly #run: Run;
  #signal: AbortSignal | undefined;

  constructor(run: Run) {
    this.#run = run;
  }

  static getRun(ctx: Context): Run | undefined {
    return typeof ctx === 'object' && #run in ctx ? ctx.#run : undefined;
  }

  get signal(): AbortSignal {
    if (this.#signal === undefined) {
      const controller = new AbortController();
      this.#signal = controller.signal;
      this.#run.addAbortListener((reason) => controller.abort(reason));
    }
    return this.#signal;
  }

  get meta(): Readonly<Meta> {
    return this.#run.meta;
  }

  get updateMeta(): Context['updateMeta'] {
    return (recipe) => {
      this.#run.meta = applyRecipe(this.#run.meta, recipe);
    };
  }

  get provenance(): Provenance {
    return this.#run.getProvenance();
  }

  get send(): Context['send'] {
    return (node, input) => this.#run.flow.sendFromRun(this.#run, node, input) as Promise<never>;
  }

  get onDispose(): Context['onDispose'] {
    return (disposer) => this.#run.addDisposer(disposer);
  }

  get publish(): Context['publish'] {
    const run = this.#run;
    return (value) => {
      if (run.cancellation !== undefined) return;
      run.call.environment.request?.onPublished(value);
      run.asyncContext.run(() => {
        const result = findInheritedOption(run, 'notify')?.(value);
        if (result instanceof Promise) result.catch((error: unknown) => reportSecondaryError(run, error));
      }, undefined);
    };
  }

  get transaction(): unknown {
    return this.#run.transaction?.handle;
  }

  get input(): unknown {
    return this.#run.owner.position.view?.input;
  }

  get common(): readonly unknown[] | undefined {
    return this.#run.owner.position.view?.common;
  }

  get final(): (() => void) | undefined {
    const run = this.#run;
    const { view } = run.owner.position;
    return view && ((): void => void (run.cancellation === undefined && !run.hasEnded && view.final()));
  }
}

/** For the library's own steps, which need more than `ctx` exposes. */
export function getRun(ctx: Context): Run {
  const run = RunContext.getRun(ctx);
  if (run !== undefined) return run;
  throw new DefinitionError(`this step needs the ctx that its node gave, but it got ${formatValue(ctx)}`);
}
