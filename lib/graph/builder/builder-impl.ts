import { formatValue } from '../../core/errors.ts';
import { copyOptions } from '../../options/validate-options.ts';
import { isObject } from '../../options/validators.ts';
import {
  MAX_DEPTH,
  type Callback,
  type ErrorClass,
  type FlowModel,
  type HandlerModel,
  type NodeModel,
  type PartitionedModel,
} from '../model.ts';
import { eventTypeValidator, tokenTypeValidator, type TokenType } from '../tokens.ts';
import { formatNodeLabel, type Problem } from '../validation/problems.ts';

// These classes record their arguments in the model. `validateGraph` checks them afterwards.

type PartialModel = Record<string, unknown>;

/** Records one node's flows, handlers and options. */
class NodeBuilderImpl {
  constructor(
    protected readonly problems: Problem[],
    private readonly model: PartialModel,
    options: unknown,
    /** The token type of flows that do not specify one. */
    private readonly defaultType?: string,
  ) {
    if (options !== undefined) model.options = copyOptions(options);
  }

  flow(...values: unknown[]): this {
    const hasTypeArgument = this.defaultType === undefined || tokenTypeValidator.accepts(values[0]);
    const type = hasTypeArgument ? this.getTypeName(values.shift(), 'the type of a flow') : this.defaultType;
    return this.addFlow({ type }, values[0], values[1]);
  }

  controlFlow(target: unknown, options?: unknown): this {
    return this.addFlow({}, target, options);
  }

  elseFlow(target: unknown, options?: unknown): this {
    const type = this.defaultType;
    return this.addFlow(type === undefined ? { else: true } : { type, else: true }, target, options);
  }

  catch(errorClassOrHandler: ErrorClass | Callback, handle?: Callback): this {
    const handler =
      handle === undefined ? { handle: errorClassOrHandler } : { error: errorClassOrHandler, handle };
    ((this.model.handlers ??= []) as HandlerModel[]).push(handler as HandlerModel);
    return this;
  }

  interleave(): this {
    return this.setOption('interleave', true);
  }

  reentrant(): this {
    return this.setOption('reentrant', true);
  }

  waitForAny(): this {
    return this.setOption('waitForAny', true);
  }

  invokeCallback(callback: unknown): void {
    if (typeof callback !== 'function') {
      this.reportProblem(
        `the builder callback must be a function such as (n) => n.flow(…), but it is ${formatValue(callback)}`,
      );
    } else if ((callback as (builder: this) => unknown)(this) instanceof Promise) {
      this.reportProblem('the builder callback must return synchronously, but returned a Promise');
    }
  }

  protected setOption(option: string, value: unknown): this {
    const options = (this.model.options ??= {});
    if (isObject(options)) options[option] = value;
    return this;
  }

  protected getTypeName(type: unknown, subject: string, validator = tokenTypeValidator): string {
    if (validator.accepts(type)) return (type as TokenType<unknown>).name;
    this.reportProblem(`${subject} must be ${validator.expected}, but it is ${formatValue(type)}`);
    return formatValue(type);
  }

  private reportProblem(message: string): void {
    this.problems.push({ node: formatNodeLabel(this.model), message });
  }

  private addFlow(flow: PartialModel, target: unknown, options: unknown): this {
    if (isObject(options)) Object.assign(flow, copyOptions(options), { ...flow });
    else if (options !== undefined)
      this.reportProblem(`the options of a flow must be an object, but they are ${formatValue(options)}`);
    flow.target =
      isObject(target) && 'outputPin' in target
        ? { outputPin: this.getTypeName(target.outputPin, 'the type of an output pin') }
        : target;
    if (isObject(flow.transform)) {
      flow.transform = { ...flow.transform, to: this.getTypeName(flow.transform.to, 'transform.to') };
    }
    ((this.model.flows ??= []) as FlowModel[]).push(flow as unknown as FlowModel);
    return this;
  }
}

/** Records the activity or a container, and its child nodes. */
export class ScopeBuilderImpl extends NodeBuilderImpl {
  readonly merge = this.createRelayMethod('merge');
  readonly join = this.createRelayMethod('join');
  readonly split = this.createRelayMethod('split');
  readonly dataStore = this.createRelayMethod('dataStore');
  readonly parallel = this.createPartitionedMethod('parallel');
  readonly iterative = this.createPartitionedMethod('iterative');
  readonly fork = this.createPartitionedMethod('fork');
  private readonly nodes: NodeModel[] = [];

  constructor(
    problems: Problem[],
    model: PartialModel,
    options: unknown,
    private readonly depth: number,
  ) {
    super(problems, model, options);
    model.nodes = this.nodes;
  }

  initial(wire: unknown): this {
    return this.addNode({ kind: 'initial' }, wire);
  }

  inputPin(type: unknown, wire?: unknown): this {
    return this.addNode({ kind: 'inputPin', type: this.getTypeName(type, 'the type of an input pin') }, wire);
  }

  outputPin(type: unknown): this {
    return this.addNode({ kind: 'outputPin', type: this.getTypeName(type, 'the type of an output pin') });
  }

  action(name: string, body: unknown, wire?: unknown, options?: unknown): this {
    return this.addNode({ kind: 'action', name, body }, wire, options);
  }

  acceptEvent(name: string, types: unknown, body?: unknown, wire?: unknown, options?: unknown): this {
    const events = [types]
      .flat()
      .map((type) => this.getTypeName(type, `the event of ${formatValue(name)}`, eventTypeValidator));
    return this.addNode({ kind: 'acceptEvent', name, events, body }, wire, options);
  }

  timeEvent(name: string, delayMs: unknown, body?: unknown, wire?: unknown, options?: unknown): this {
    return this.addNode({ kind: 'timeEvent', name, delayMs, body }, wire, options);
  }

  decision(name: string, typeOrWire: unknown, wire?: unknown): this {
    return wire === undefined
      ? this.addNode({ kind: 'decision', name }, typeOrWire)
      : this.addNode(this.createTypedModel('decision', name, typeOrWire), wire);
  }

  final(name: string): this {
    return this.addNode({ kind: 'final', name });
  }

  activityFinal(name: string): this {
    return this.addNode({ kind: 'activityFinal', name });
  }

  structured(name: string, build: unknown, options?: unknown): this {
    return this.addContainer({ kind: 'structured', name }, build, options);
  }

  onInitialize(hook: unknown): this {
    return this.setOption('onInitialize', hook);
  }

  onFinalize(hook: unknown): this {
    return this.setOption('onFinalize', hook);
  }

  private createRelayMethod(kind: NodeModel['kind']) {
    return (name: string, wire: unknown): this => this.addNode({ kind, name }, wire);
  }

  private createPartitionedMethod(kind: PartitionedModel['kind']) {
    return (name: string, type: unknown, build: unknown, options?: unknown): this =>
      this.addContainer(this.createTypedModel(kind, name, type), build, options);
  }

  private createTypedModel(kind: NodeModel['kind'], name: string, type: unknown): PartialModel {
    return { kind, name, type: this.getTypeName(type, `the type of ${formatValue(name)}`) };
  }

  private addNode(model: PartialModel, wire?: unknown, options?: unknown): this {
    this.nodes.push(model as unknown as NodeModel);
    const builder = new NodeBuilderImpl(this.problems, model, options, model.type as string | undefined);
    if (wire !== undefined) builder.invokeCallback(wire);
    return this;
  }

  private addContainer(model: PartialModel, build: unknown, options: unknown): this {
    this.nodes.push(model as unknown as NodeModel);
    const builder = new ScopeBuilderImpl(this.problems, model, options, this.depth + 1);
    // Stops unbounded recursion. Validation rejects a container at this depth.
    if (this.depth < MAX_DEPTH) builder.invokeCallback(build);
    return this;
  }
}
