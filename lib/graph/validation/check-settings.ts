import { getDefinition } from '../../core/definition.ts';
import { DefinitionError } from '../../core/errors.ts';
import { EXPANSION_VALIDATORS } from '../../nodes/expansion/define-expansion.ts';
import { validateForkCombinations, type ForkOptions } from '../../nodes/fork/fork-options.ts';
import { FORK_VALIDATORS } from '../../nodes/fork/fork.ts';
import { validateOptions, validateValue } from '../../options/validate-options.ts';
import {
  booleanValidator,
  createDurationValidator,
  createIntegerValidator,
  createObjectValidator,
  createRequiredValidator,
  functionValidator,
  isObject,
  nonEmptyStringValidator,
  type Validator,
  type Validators,
} from '../../options/validators.ts';
import type { Vertex } from '../graph-index.ts';
import type { FlowModel } from '../model.ts';
import type { ReportProblem } from './problems.ts';

const VALIDATORS_BY_KIND = /* @__PURE__ */ ((): Record<string, Validators> => {
  const pickValidators = (names: string[], validators = EXPANSION_VALIDATORS.parallel): Validators =>
    Object.fromEntries(names.flatMap((name) => (name in validators ? [[name, validators[name]!]] : [])));
  const createNodeValidators = (names: string[], validators?: Validators): Validators => ({
    waitForAny: booleanValidator,
    ...pickValidators(names, validators),
  });
  const hooks = ['onInitialize', 'onFinalize'];
  const runtimeOptions = ['monitor', 'scheduler', 'errorLog', 'notify'];
  const policies = ['maxConcurrency', 'retry', 'timeoutMs', 'abortTimeoutMs'];
  const structured = ['interleave', 'reentrant', ...hooks];
  const expansion = [...structured, 'chunkSize', ...policies, 'rate', ...runtimeOptions];
  const queueing = ['maxParallelTasks', 'maxWaitMs', 'maxQueued', 'overflow', 'key', 'perKey', 'priority'];
  const forkPolicies = ['onError', 'retry', 'timeoutMs', 'abortTimeoutMs', 'rate'];
  const fork = [...queueing, 'output', 'window', 'asyncContext', 'meta', ...forkPolicies, ...runtimeOptions];
  const action = createNodeValidators(['reentrant', ...policies]);
  return {
    activity: pickValidators([...hooks, ...runtimeOptions, 'checkpoint']),
    action,
    acceptEvent: action,
    timeEvent: action,
    structured: createNodeValidators(structured),
    parallel: createNodeValidators(expansion),
    iterative: createNodeValidators(expansion, EXPANSION_VALIDATORS.iterative),
    fork: createNodeValidators(fork, FORK_VALIDATORS),
    flow: {
      guard: functionValidator,
      transform: createObjectValidator('an object such as { to: Type, map }', {
        to: nonEmptyStringValidator,
        map: createRequiredValidator(functionValidator),
      }),
      weight: createIntegerValidator(0),
    },
  };
})();

/** The options of the operators that no node of a graph supports. */
const OPERATOR_ONLY_OPTIONS = ['id', 'dedupeMs', 'limiter'];

/** The properties of a flow that are not its options. */
const STRUCTURAL_FLOW_KEYS = ['type', 'target', 'else'];

const delayValidator = /* @__PURE__ */ createDurationValidator(0);
const classValidator: Validator = {
  expected: 'a class',
  accepts: (value) => typeof value === 'function' && value.prototype !== undefined,
};

/** Checks the properties of one node in isolation: its name, body, options, handlers and flow options. */
export function checkSettings(vertex: Vertex, report: ReportProblem): void {
  const { model, parent } = vertex;
  const { options, handlers, flows = [] } = model;
  const reportThrown = (validate: () => unknown, labelPrefix?: string): void => {
    try {
      validate();
    } catch (error) {
      if (!(error instanceof DefinitionError)) throw error;
      // The validators prefix their messages with `${owner}: `, and `owner` is empty here.
      report(vertex, error.message.replace(/^: /, ''), labelPrefix);
    }
  };
  const checkValue = (subject: string, value: unknown, validator: Validator): void =>
    reportThrown(() => validateValue('', subject, value, validator));
  // Each option is validated separately, because `validateOptions` throws at the first invalid one.
  const checkOption = (name: string, value: unknown, validators: Validators, labelPrefix?: string): void =>
    reportThrown(() => validateOptions('', { [name]: value }, validators), labelPrefix);

  if ('name' in model) checkValue('the name', model.name, nonEmptyStringValidator);
  const body = 'body' in model ? model.body : undefined;
  if (getDefinition(body) !== undefined) {
    report(vertex, 'the body must be a plain function, but it is a node; pass it to ctx.send in a function');
  } else if (model.kind === 'action' || body !== undefined) checkValue('the body', body, functionValidator);
  if (model.kind === 'timeEvent') checkValue('the delay', model.delayMs, delayValidator);
  if (model.kind === 'acceptEvent' && model.events.length === 0) {
    report(vertex, 'the list of events is empty; add at least one event type');
  }
  const validators = VALIDATORS_BY_KIND[parent === undefined ? 'activity' : model.kind];
  if (options !== undefined) {
    if (validators === undefined) report(vertex, 'this kind of node takes no options; remove them');
    else if (!isObject(options)) reportThrown(() => validateOptions('', options, validators));
    else {
      for (const [name, value] of Object.entries(options))
        if (!OPERATOR_ONLY_OPTIONS.includes(name)) checkOption(name, value, validators);
      checkOperatorOptions(vertex, report);
      if (model.kind === 'fork') reportThrown(() => validateForkCombinations('', vertex.options));
    }
    const { interleave, reentrant, maxConcurrency } = vertex.options;
    if (interleave && reentrant)
      report(vertex, 'interleave and reentrant are mutually exclusive; remove one');
    if (validators === VALIDATORS_BY_KIND.action && maxConcurrency !== undefined && !reentrant)
      report(vertex, 'maxConcurrency requires reentrant; add reentrant, or remove maxConcurrency');
  }
  if (handlers !== undefined) {
    if (validators === undefined)
      report(vertex, 'this kind of node takes no handlers; attach them to an enclosing container');
    for (const { error, handle } of handlers) {
      if (error !== undefined) checkValue('the first argument of catch', error, classValidator);
      checkValue('the handler', handle, functionValidator);
    }
    const errorClasses = new Set<unknown>();
    for (const { error } of handlers) {
      if (errorClasses.has(error))
        report(vertex, `duplicate handler for ${error?.name ?? 'any error'}; remove one`);
      errorClasses.add(error);
    }
  }
  for (const flow of flows) {
    for (const name of Object.keys(flow) as (keyof FlowModel)[])
      if (!STRUCTURAL_FLOW_KEYS.includes(name))
        checkOption(name, flow[name], VALIDATORS_BY_KIND.flow!, 'a flow from ');
  }
}

/** Reports the options that an operator accepts and that this node does not support. */
function checkOperatorOptions(vertex: Vertex, report: ReportProblem): void {
  const { id, dedupeMs, limiter, perKey, retry } = vertex.options as ForkOptions<never>;
  const unsupportedOptions = {
    id,
    dedupeMs,
    limiter,
    'perKey.whenBusy': perKey?.whenBusy,
    'perKey.stopOnError': perKey?.stopOnError,
  };
  for (const [name, value] of Object.entries(unsupportedOptions)) {
    if (value !== undefined)
      report(
        vertex,
        `a graph does not support ${name}; set it on a fork operator, and pass that to ctx.send in an action`,
      );
  }
  if (retry?.releaseSlot && vertex.kind !== 'fork')
    report(
      vertex,
      'only a fork takes retry.releaseSlot; remove it, or move the work into a fork that retries',
    );
}
