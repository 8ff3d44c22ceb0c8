import {
  aBoolean,
  aFunction,
  aListOf,
  aName,
  anObject,
  anything,
  aString,
  explained,
  oneOf,
  rule,
  shape,
} from '../core/check-options.js';
import { type Effect, EFFECTS } from '../core/effects.js';
import { ConfigurationError } from '../core/errors.js';
import { inWords } from '../core/text.js';
import { checkResilience, type ResilienceOptions } from '../policies/options.js';
import { createPolicy, type ResilienceLayers, type SharedLimits } from '../policies/policy.js';
import type { SharedPools } from '../policies/shared-pools.js';
import { resultSchema } from '../schema/read-schema.js';
import type { Validator } from '../schema/validator.js';
import type { Dependency, Handler, ToolOptions, ToolSpec, UnlinkedTool } from './tool.js';

/** A tool as it was declared, by decorators or at run time. */
export interface ToolDeclaration {
  origin: string;
  options: ToolOptions & { name: string };
  claimsToRead?: true;
  dependsOn: readonly Dependency[];
  resilience: Omit<ResilienceLayers, 'module'>;
  createValidator(): Validator;
  handler(validator: Validator, effect: Effect): Handler;
}

export const RUN_PLAN = 'run_plan';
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
    effect: oneOf(...Object.keys(EFFECTS)),
    group: aName,
    examples: aListOf(aString),
    available: aFunction,
    references: aBoolean,
    answer: aFunction,
    middleware: oneOf('skip'),
    approval: (value, place) => typeof value === 'boolean' || checkApproval(value, place),
  },
  ['name'],
);
const checkDependencies = aListOf(shape({ tool: aName, bindings: anObject }, ['tool']));

/** The module's options that bear on tools. */
export interface ToolDefaults {
  resilience?: ResilienceOptions;
  store?: { coordinator?: Omit<SharedLimits, 'pools'> };
  loadUser?: unknown;
}

/** Checks a declaration, and joins it to its validator and its policy. */
export function createTool(declaration: ToolDeclaration, defaults: ToolDefaults, pools: SharedPools): UnlinkedTool {
  const { origin, options, dependsOn, resilience } = declaration;
  checkOptions(options, `${origin}: options`);
  checkDependencies(dependsOn, `${origin}: dependsOn`);
  for (const layer of Object.values(resilience)) if (layer) checkResilience(layer, `${origin}: resilience`);

  const { name, effect, returns, group, examples, approval } = options;
  if (approval && !defaults.store) {
    throw new ConfigurationError(
      `${origin}: approval needs a store, where the call can wait. Add store: sqliteStore('runs.sqlite') to OrchestratorModule.`,
    );
  }
  const { rates, breakers } = defaults.store?.coordinator ?? {};
  const policy = createPolicy(
    { name, origin, effect },
    { ...resilience, module: defaults.resilience },
    { pools, rates, breakers },
  );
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
  return {
    spec,
    validator,
    policy,
    approval: approval === true ? {} : approval || undefined,
    available: options.available,
    claimsToRead: declaration.claimsToRead,
    references: options.references,
    answer: options.answer,
    handler: () => declaration.handler(validator, policy.effect),
  };
}

function asSentence(name: string): string {
  const words = inWords(name).trim().toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}
