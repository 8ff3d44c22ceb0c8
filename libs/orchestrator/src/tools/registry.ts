import { Inject, Injectable } from '@nestjs/common';
import type { OpenAITool } from '../model/model.js';
import { type BreakerState, breakerStateOf } from '../policies/breaker.js';
import type { ResilienceOptions } from '../policies/options.js';
import { SharedPools } from '../policies/shared-pools.js';
import { NO_PARAMETERS, parametersValidator, resultSchema } from '../schema/read-schema.js';
import { isStandardSchema } from '../schema/standard-schema.js';
import type { Schema, Validator } from '../schema/validator.js';
import { ConfigurationError } from '../types/errors.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import type { ToolContext } from '../types/tool-context.js';
import { aFunction, anObject } from '../util/check-options.js';
import { listOf, orUndefined } from '../util/text.js';
import { Aliases } from './aliases.js';
import { createTool, type ToolDeclaration, type ToolDefaults } from './create-tool.js';
import { linkTool, wiring } from './depends-on.js';
import type { Dependency, ToolOptions } from './options.js';
import { permits, type ToolPermissions } from './permissions.js';
import type { Handler, Method, Tool, ToolSpec, UnlinkedTool, WorkflowPlan } from './tool.js';
import { undoOf } from './undo.js';

export interface ToolDefinition<Args = any> extends Omit<ToolOptions, 'headers' | 'select' | 'endpoint'> {
  name: string;
  parameters?: Schema<Args>;
  dependsOn?: readonly Dependency[];
  resilience?: ResilienceOptions;
  /** A `Plan` or its JSON text, which makes the tool a workflow. */
  plan?: object | string;
  /** A `client` tool and a workflow have none. */
  handler?: (args: Args, call: ToolContext) => unknown;
}

/** A tool as the model is offered it: `parameters` has the lent ones and lacks the bound ones. */
export interface ToolInfo extends Omit<ToolSpec, 'origin'> {
  breaker: BreakerState;
}

/** Puts a plain function behind the application's global guards and interceptors. */
export abstract class GlobalEnhancers {
  abstract around(method: Method, name: string, origin: string): ToolDeclaration['handler'];
}

/** Reads and checks workflows, whose syntax the registry does not know. Both throw a `ConfigurationError`. */
export abstract class WorkflowChecker {
  abstract read(plan: unknown, origin: string): WorkflowPlan;
  abstract check(tool: Tool, find: (name: string) => Tool | undefined): void;
}

const ONLY_FOR_METHODS = [
  'handler',
  'effect',
  'repeatable',
  'resilience',
  'deferred',
  'client',
  'undo',
  'reconcile',
] as const;

/** The names of the tools that one cannot run without. */
const needsOf = ({ spec, workflow }: UnlinkedTool): string[] => [
  ...spec.dependsOn.map(({ tool }) => tool),
  ...(workflow?.toolNames ?? []),
];

/** Every tool of the application. Tools can be added, removed and listed at any time. */
@Injectable()
export class ToolRegistry {
  /** @internal The `@Tool()` methods have been added, so runs can start. */
  hasDecoratedTools = false;
  /** @internal Some tool has had an `available` function, so not every user may have them all. */
  dependsOnUser = false;
  /** @internal */
  hasSubAssistants = false;
  /** @internal Some tool has had `private` paths. */
  hasPrivatePaths = false;
  /** @internal The servers that have not listed their tools yet. */
  readonly awaited = new Set<{ group: string; prefix: string }>();
  private readonly tools = new Map<string, UnlinkedTool>();
  private readonly linked = new Map<string, Tool>();
  private readonly dependants = new Map<string, Set<string>>();
  private readonly aliases = new Aliases((name) => this.tools.has(name));
  private readonly pools = new SharedPools();
  private listed?: readonly Tool[];
  /** Until the application has booted, a tool may name one that is yet to be added. */
  private hasBooted = false;

  /** @internal */
  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly defaults: ToolDefaults,
    private readonly enhancers: GlobalEnhancers,
    private readonly workflows: WorkflowChecker,
  ) {}

  /** Throws a `ConfigurationError`, and changes nothing, if the definition is wrong or the name is taken. */
  register<Args = any>(definition: ToolDefinition<Args>): void {
    this.add(this.declare(definition));
  }

  /** @internal */
  declare<Args>(definition: ToolDefinition<Args>, place?: string): ToolDeclaration {
    anObject(definition, 'The definition given to register()');
    const { handler, plan, dependsOn = [], resilience, ...options } = definition;
    const origin = place ?? `register("${options.name}")`;
    const createValidator = (): Validator => parametersValidator(options.parameters ?? NO_PARAMETERS);
    if (plan !== undefined) {
      const misplaced = ONLY_FOR_METHODS.find((option) => definition[option] !== undefined);
      if (misplaced)
        throw new ConfigurationError(
          `${origin}: a workflow has no "${misplaced}" of its own. Set that on the tools of its steps.`,
        );
      if ('atomic' in definition)
        throw new ConfigurationError(`${origin}: move "atomic" into its plan, beside "steps".`);
      const { parameters } = options;
      const argsSchema = isStandardSchema(parameters)
        ? (orUndefined(() => resultSchema(parameters)) ?? { type: 'object', additionalProperties: true })
        : undefined;
      const workflow = { ...this.workflows.read(plan, origin), argsSchema };
      return { origin, options, dependsOn, workflow, resilience: {}, createValidator, handler: () => ({}) as Handler };
    }
    if (!options.client) aFunction(handler, `${origin}: handler`);
    else if (handler) throw new ConfigurationError(`${origin}: a client tool's handler would never run. Remove it.`);
    return {
      origin,
      options,
      dependsOn,
      resilience: { method: resilience },
      createValidator,
      handler: this.enhancers.around(
        (args, call) => handler!.call(definition, args as Args, call),
        options.name,
        origin,
      ),
    };
  }

  /** Calls that have started finish. Tools that depend on this one cannot run until it is registered again. */
  unregister(name: string): boolean {
    this.pools.leave(name);
    const tool = this.tools.get(name);
    for (const needed of tool ? needsOf(tool) : []) this.dependants.get(needed)?.delete(name);
    this.unlink(name);
    this.aliases.remove(name);
    return this.tools.delete(name);
  }

  /** By its own name, or by the one that models are given. */
  has(name: string, permissions: ToolPermissions = {}): boolean {
    const tool = this.find(name);
    return tool !== undefined && permits(permissions)(tool);
  }

  list(permissions: ToolPermissions = {}): ToolInfo[] {
    return this.all().filter(permits(permissions)).map(toInfo);
  }

  /** The tools as the `tools` field of a Chat Completions request. */
  toOpenAI(permissions: ToolPermissions = {}): OpenAITool[] {
    return this.all()
      .filter(permits(permissions))
      .map(({ forModel }) => structuredClone(forModel));
  }

  /** @internal */
  add(declaration: ToolDeclaration): void {
    const {
      origin,
      options: { name },
    } = declaration;
    const taken = this.tools.get(name)?.spec.origin;
    if (taken) {
      const fix = taken === origin ? 'Provide or register it only once.' : 'Rename one.';
      throw new ConfigurationError(`The tool "${name}" is declared by both ${taken} and ${origin}. ${fix}`);
    }
    try {
      const tool = createTool(declaration, this.defaults, this.pools);
      this.tools.set(name, tool);
      this.dependsOnUser ||= tool.available !== undefined;
      this.hasSubAssistants ||= !!tool.childRun;
      this.hasPrivatePaths ||= !!tool.private?.length;
      for (const needed of needsOf(tool)) {
        this.dependants.set(needed, (this.dependants.get(needed) ?? new Set<string>()).add(name));
      }
      const affected = this.aliases.add(name).flatMap((renamed) => [...this.unlink(renamed)]);
      if (!this.hasBooted) return;
      this.checkWiring(tool);
      for (const other of affected) this.link(other);
    } catch (error) {
      this.unregister(name);
      throw error;
    }
  }

  /** @internal */
  finishBoot(): void {
    this.hasBooted = true;
    for (const tool of this.tools.values()) this.checkWiring(tool);
    this.all();
  }

  /** @internal By its own name, or by the one that models are given. */
  find(name: string): Tool | undefined {
    return this.link(this.aliases.realName(name));
  }

  /** @internal The tools that can run. It is the same list until one is added or removed. */
  all(): readonly Tool[] {
    return (this.listed ??= Array.from(this.tools.keys(), (name) => this.link(name)!).filter(
      ({ missing }) => !missing,
    ));
  }

  private link(name: string, trail: string[] = []): Tool | undefined {
    const tool = this.tools.get(name);
    if (!tool || this.linked.has(name)) return this.linked.get(name);
    if (trail.includes(name)) {
      const cycle = [...trail.slice(trail.indexOf(name)), name].join(' -> ');
      if (tool.workflow) throw wiring(tool.spec, `calls itself: ${cycle}. Remove one of these steps.`);
      throw new ConfigurationError(`@DependsOn forms a cycle: ${cycle}. Remove one, starting at ${tool.spec.origin}.`);
    }
    const find = (needed: string): Tool | undefined => this.link(needed, [...trail, name]);
    const linked = linkTool(tool, this.aliases.forModel(name), find);
    if (linked.workflow && !linked.missing) this.workflows.check(linked, find);
    this.linked.set(name, linked);
    return linked;
  }

  /** Forgets the links of a tool and of all that depend on it, and returns their names. */
  private unlink(name: string): Set<string> {
    this.listed = undefined;
    const affected = new Set([name]);
    for (const current of affected) {
      this.linked.delete(current);
      for (const dependant of this.dependants.get(current) ?? []) affected.add(dependant);
    }
    return affected;
  }

  private checkWiring(tool: UnlinkedTool): void {
    const { name, origin, dependsOn } = tool.spec;
    const unknown = dependsOn.find((dependency) => !this.tools.has(dependency.tool));
    if (unknown) {
      throw new ConfigurationError(
        `Tool "${name}" (${origin}) depends on "${unknown.tool}", which is not a tool. ` +
          `Correct the name, or add its provider to a module. The tools are: ${listOf(this.tools.keys())}.`,
      );
    }
    const isAwaited = (step: string): boolean => [...this.awaited].some(({ prefix }) => step.startsWith(prefix));
    const noTool = tool.workflow?.toolNames.find((step) => !this.tools.has(step) && !isAwaited(step));
    if (noTool !== undefined) {
      const fix = `Correct the name, or add its provider to a module. The tools are: ${listOf(this.tools.keys())}.`;
      throw wiring(tool.spec, `has a step that calls "${noTool}", which is not a tool. ${fix}`);
    }
    if (tool.undo) undoOf(this.link(name)!, (undo) => this.link(undo));
    if (tool.approval && !this.defaults.loadUser && (tool.available || tool.handler().needsUser)) {
      throw new ConfigurationError(
        `Tool "${name}" (${origin}) has approval and ${tool.available ? '"available"' : 'a guard'}, which must check the owner again once the call is approved. ` +
          'Add loadUser: (id) => ... to OrchestratorModule.',
      );
    }
  }
}

export function toInfo(tool: Tool): ToolInfo {
  const { origin: _origin, ...declared } = tool.spec;
  return structuredClone({ ...declared, parameters: tool.offered, breaker: breakerStateOf(tool) });
}
