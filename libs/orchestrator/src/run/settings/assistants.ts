import { Inject, Injectable } from '@nestjs/common';
import { mergeModels } from '../../model/models.js';
import { requirePrice } from '../../model/price.js';
import { maxWaitOf } from '../../policies/policy.js';
import { outputValidator } from '../../schema/results/output-schema.js';
import { ToolRegistry } from '../../tools/registry.js';
import { ConfigurationError } from '../../types/errors.js';
import type { AnyUser } from '../../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../../types/tokens.js';
import { explained } from '../../util/check-options.js';
import { ownValue } from '../../util/json.js';
import { type StopSignal, within } from '../../util/stop-signal.js';
import { listOf, quote } from '../../util/text.js';
import { HookInstances } from '../hooks/instances.js';
import type { RunHooks } from '../hooks/user-hooks.js';
import { type Assistant, checkAssistant, type RunDefaults } from './options.js';

export const DEFAULT_ASSISTANT = 'default';

/** An assistant as it is for one user, with the module's hooks before its own. Without a name, it is the module alone. */
export interface ResolvedAssistant extends Omit<Assistant, 'hooks'> {
  name?: string;
  hooks: readonly RunHooks[];
  /** The real one cannot be had, so no model may be asked without its hooks, not even the run's own. */
  isStandIn?: true;
}

/** Checks the module's assistants at boot, and works one out for each run. */
@Injectable()
export class Assistants {
  private readonly all: NonNullable<RunDefaults['assistants']>;

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly defaults: RunDefaults,
    private readonly hookInstances: HookInstances,
    private readonly registry: ToolRegistry,
  ) {
    this.all = defaults.assistants ?? {};
  }

  has(name: string): boolean {
    return Object.hasOwn(this.all, name);
  }

  /** It is a function, or its runs have hooks. */
  readsUser(name: string | undefined): boolean {
    const assistant = name === undefined ? undefined : ownValue(this.all, name);
    return typeof assistant === 'function' || Boolean(assistant?.hooks?.length || this.defaults.hooks?.length);
  }

  /** `assistant: BY_ROLE[role]`, for a role that is not in the map, must not give the module's every tool. */
  refuseUndefined(options: { assistant?: string }): void {
    if (
      !('assistant' in options) ||
      this.nameFor(options.assistant) !== undefined ||
      Object.keys(this.all).length === 0
    )
      return;
    throw new ConfigurationError(
      `The run's "assistant" is undefined, and none is named "default". Use one of: ${listOf(Object.keys(this.all))}.`,
    );
  }

  /** The assistant of a run that asks for this one, or for none. */
  nameFor(asked: string | undefined): string | undefined {
    return asked ?? (this.has(DEFAULT_ASSISTANT) ? DEFAULT_ASSISTANT : undefined);
  }

  requireKnown(name: string, place = 'The assistant'): void {
    if (this.has(name)) return;
    throw new ConfigurationError(
      `${place} ${quote(name)} is not in OrchestratorModule's "assistants". Add it there, or use one of: ${listOf(Object.keys(this.all))}.`,
    );
  }

  async resolve(name: string | undefined, user: AnyUser | undefined, stop: StopSignal): Promise<ResolvedAssistant> {
    if (name !== undefined) this.requireKnown(name);
    let assistant = name === undefined ? {} : this.all[name]!;
    if (typeof assistant === 'function') {
      assistant = await within(
        assistant(user),
        stop,
        maxWaitOf(this.defaults),
        `The function of the assistant ${quote(name!)}`,
      );
      checkAssistant(assistant, `The result of assistants.${name}()`);
    }
    const hooks = [...(this.defaults.hooks ?? []), ...(assistant.hooks ?? [])];
    return { ...assistant, name, hooks: hooks.length > 0 ? await this.hookInstances.of(hooks) : [] };
  }

  /** `undefined` for an assistant that depends on the user. */
  fixedLimitsOf(name: string | undefined): Assistant['limits'] {
    const assistant = ownValue(this.all, name ?? DEFAULT_ASSISTANT);
    return typeof assistant === 'object' ? assistant.limits : undefined;
  }

  /** Finds at boot what can be known then. A misspelt group would otherwise only leave a model without its tools. */
  async check(): Promise<void> {
    const { model: base, limits: baseLimits, hooks: baseHooks } = this.defaults;
    await this.hookInstances.of(baseHooks);
    requirePrice(base, baseLimits?.maxCost);
    for (const [name, assistant] of Object.entries(this.all)) {
      if (typeof assistant === 'function') continue;
      const { model, output, hooks, limits } = assistant;
      const merged = explained(`assistants.${name}.model`, () => mergeModels(base, model));
      requirePrice(merged, limits?.maxCost ?? baseLimits?.maxCost, model ? `assistants.${name}.model` : 'model');
      if (output) explained(`assistants.${name}.output`, () => outputValidator(output));
      await this.hookInstances.of(hooks);
      this.checkNames(name, assistant);
    }
  }

  private checkNames(name: string, assistant: Assistant): void {
    const specs = this.registry.all().map(({ spec }) => spec);
    const awaited = [...this.registry.awaited];
    const declared = {
      tools: new Set(specs.map((spec) => spec.name)),
      groups: new Set([...specs, ...awaited].flatMap(({ group }) => group ?? [])),
    };
    for (const kind of ['tools', 'groups'] as const) {
      const mayCome = (tool: string): boolean =>
        kind === 'tools' && awaited.some(({ prefix }) => tool.startsWith(prefix));
      const unknown = assistant[kind]?.find((one) => !declared[kind].has(one) && !mayCome(one));
      if (unknown === undefined) continue;
      throw new ConfigurationError(
        `assistants.${name}.${kind} has ${quote(unknown)}, which nothing declares. Correct the name, or register its tools in onModuleInit. ` +
          `The ${kind} are: ${listOf(declared[kind])}.`,
      );
    }
  }
}
