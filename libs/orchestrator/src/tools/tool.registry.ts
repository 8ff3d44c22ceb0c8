import { Injectable, SetMetadata } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { aFunction, anObject } from '../core/check-options.js';
import { ENTRY_PROVIDER, type ToolOptions } from '../nest/decorators.js';
import type { ProviderWrapper } from '../nest/enhancers.js';
import type { ResilienceOptions } from '../policies/options.js';
import { NO_PARAMETERS, parametersValidator } from '../schema/read-schema.js';
import type { LinkedTool } from './depends-on.js';
import { ToolCatalog, type ToolPermissions } from './tool-catalog.js';
import type { BreakerState, Dependency, OpenAITool, ToolContext, ToolSpec } from './tool.js';

export interface ToolDefinition<Args = any> extends ToolOptions {
  name: string;
  dependsOn?: readonly Dependency[];
  resilience?: ResilienceOptions;
  handler: (args: Args, call: ToolContext) => unknown;
}

/** A tool as the model is offered it: `parameters` has the lent ones and lacks the bound ones. */
export interface ToolInfo extends Omit<ToolSpec, 'origin'> {
  breaker: BreakerState;
}

/** Stands as the class of every tool that is registered at run time, so that global enhancers apply to them too. */
@Injectable()
@SetMetadata(ENTRY_PROVIDER, true)
export class RegisteredTool {
  handle(): void {}
}

/** Adds, removes and lists tools, at any time. */
@Injectable()
export class ToolRegistry {
  private host?: ProviderWrapper;

  constructor(
    private readonly catalog: ToolCatalog,
    private readonly discovery: DiscoveryService,
  ) {}

  /** Throws a `ConfigurationError`, and changes nothing, if the definition is wrong or the name is taken. */
  register<Args = any>(definition: ToolDefinition<Args>): void {
    anObject(definition, 'The definition given to register()');
    const { handler, dependsOn = [], resilience, ...options } = definition;
    const origin = `register("${options.name}")`;
    aFunction(handler, `${origin}: handler`);
    this.host ??= this.discovery.getProviders().find(({ token }) => token === RegisteredTool)!;
    this.catalog.add({
      host: {
        wrapper: this.host,
        type: RegisteredTool,
        methodName: 'handle',
        origin,
        methodOf: () => (args, call) => handler.call(definition, args as Args, call),
      },
      options,
      dependsOn,
      resilience: { method: resilience },
      createValidator: () => parametersValidator(options.parameters ?? NO_PARAMETERS),
    });
  }

  /** Calls that have started finish. Tools that depend on this one cannot run until it is registered again. */
  unregister(name: string): boolean {
    return this.catalog.remove(name);
  }

  /** By its own name, or by the one that models are given. */
  has(name: string, permissions: ToolPermissions = {}): boolean {
    return this.catalog.permitted(permissions).find(name) !== undefined;
  }

  list(permissions: ToolPermissions = {}): ToolInfo[] {
    return this.catalog.permitted(permissions).list().map(toInfo);
  }

  /** The tools as the `tools` field of a Chat Completions request. */
  toOpenAI(permissions: ToolPermissions = {}): OpenAITool[] {
    return structuredClone(
      this.catalog
        .permitted(permissions)
        .list()
        .map(({ definition }) => definition),
    );
  }
}

function toInfo({ spec, offered, bound }: LinkedTool): ToolInfo {
  const { origin: _origin, ...declared } = spec;
  return structuredClone({ ...declared, parameters: offered, breaker: bound.breakerState() });
}
