import { Inject, Injectable } from '@nestjs/common';
import { aFunction, aListOf, aName, anObject, anything, aString, oneOf, rule, shape } from '../core/check-options.js';
import { ConfigurationError } from '../core/errors.js';
import { inWords, messageOf } from '../core/text.js';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import type { RunStore } from '../durable/store.js';
import type { ToolOptions } from '../nest/decorators.js';
import { NestPipeline, type ToolHost } from '../nest/enhancers.js';
import { Breaker } from '../policies/breaker.js';
import { checkResilience, type ResilienceLayers, type ResilienceOptions, resolvePolicy } from '../policies/options.js';
import { SharedPools } from '../policies/shared-pools.js';
import { resultSchema } from '../schema/read-schema.js';
import type { Validator } from '../schema/validator.js';
import { bindTool } from './bind-tool.js';
import type { BoundTool, Dependency, ToolSpec } from './tool.js';

/** A tool as it was declared, by decorators or at run time. */
export interface ToolDeclaration {
  host: ToolHost;
  options: ToolOptions & { name: string };
  dependsOn: readonly Dependency[];
  resilience: Omit<ResilienceLayers, 'module'>;
  createValidator(): Validator;
}

export const RESERVED_NAME = /^(?:run_plan|search_tools|tool_\d+)$/;
const aToolName = rule(
  'a name without spaces, $ or brackets, and not run_plan, search_tools or tool_<number>',
  (name) => typeof name === 'string' && /^[^\s${}[\]]+$/.test(name) && !RESERVED_NAME.test(name),
);
const aWait = rule('a positive whole number of milliseconds', (ms) => Number.isSafeInteger(ms) && ms > 0);
const checkApproval = shape({ when: aFunction, by: aFunction, expiresMs: aWait });
const checkOptions = shape(
  {
    name: aToolName,
    description: aString,
    parameters: anything,
    returns: anything,
    effect: oneOf('read', 'idempotent-write', 'write'),
    group: aName,
    examples: aListOf(aString),
    approval: (value, place) => typeof value === 'boolean' || checkApproval(value, place),
  },
  ['name'],
);
const checkDependencies = aListOf(shape({ tool: aName, bindings: anObject }, ['tool']));

/** Checks a declaration, and joins it to its validator, its policies and Nest's pipeline. */
@Injectable()
export class ToolFactory {
  private readonly pools = new SharedPools();

  constructor(
    private readonly pipeline: NestPipeline,
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: { resilience?: ResilienceOptions; store?: RunStore },
  ) {}

  create(declaration: ToolDeclaration): BoundTool {
    const { host, options, dependsOn, resilience } = declaration;
    const { origin } = host;
    checkOptions(options, `${origin}: options`);
    checkDependencies(dependsOn, `${origin}: dependsOn`);
    for (const layer of Object.values(resilience)) if (layer) checkResilience(layer, `${origin}: resilience`);

    const { name, returns, group, examples, approval } = options;
    if (approval && !this.options.store) {
      throw new ConfigurationError(
        `${origin}: approval needs a store, where the call can wait. Add store: sqliteStore('runs.sqlite') to OrchestratorModule.`,
      );
    }
    const policy = resolvePolicy(origin, options.effect, { ...resilience, module: this.options.resilience });
    const validator = explained(`The parameters of ${origin}`, () => declaration.createValidator());
    const spec: ToolSpec = {
      name,
      description: options.description ?? asSentence(name),
      parameters: validator.schema,
      returns: returns && explained(`"returns" of ${origin}`, () => resultSchema(returns)),
      effect: policy.effect,
      group,
      examples,
      dependsOn,
      origin,
    };
    const pipeline = this.pipeline.create(host);
    const cluster = this.options.store?.cluster;
    const breaker = policy.breaker && new Breaker(policy.breaker, name, cluster?.breakers);
    const pools = this.pools.join(name, origin, policy);
    const protection = { tool: name, policy, breaker, pools, clusterRates: cluster?.rates };
    return {
      ...bindTool(spec, validator, protection, pipeline),
      approval: approval === true ? {} : approval || undefined,
    };
  }

  dispose(name: string): void {
    this.pools.leave(name);
  }
}

export function explained<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new ConfigurationError(`${what} cannot be used: ${messageOf(cause)}.`, { cause });
  }
}

function asSentence(name: string): string {
  const words = inWords(name).trim().toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}
