import { checkResilience, type ResilienceOptions } from '../policies/options.js';
import { createPolicy, type ResilienceLayers, type SharedLimits } from '../policies/policy.js';
import type { SharedPools } from '../policies/shared-pools.js';
import { resultSchema } from '../schema/read-schema.js';
import type { Validator } from '../schema/validator.js';
import { EFFECTS } from '../types/effects.js';
import { ConfigurationError } from '../types/errors.js';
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
  type Rule,
  shape,
} from '../util/check-options.js';
import { isObject } from '../util/json.js';
import { inWords, quote } from '../util/text.js';
import type { Dependency, Handler, ToolOptions, ToolSpec, UnlinkedTool, WorkflowPlan } from './tool.js';

/** A tool as it was declared, by decorators or at run time. */
export interface ToolDeclaration {
  origin: string;
  options: ToolOptions & { name: string };
  claimsToRead?: true;
  isRequest?: true;
  workflow?: WorkflowPlan;
  dependsOn: readonly Dependency[];
  resilience: Omit<ResilienceLayers, 'module'>;
  /** For a method of a provider: whether that has another of this name. */
  hasMethod?(name: string): boolean;
  createValidator(): Validator;
  handler(validator: Validator): Handler;
}

export const RUN_PLAN = 'run_plan';
export const RESERVED_NAME = /^(?:run_plan|search_tools|tool_\d+)$/;
const aToolName = rule(
  'a name without spaces, $ or brackets, and not run_plan, search_tools or tool_<number>',
  (name) => typeof name === 'string' && /^[^\s${}[\]]+$/.test(name) && !RESERVED_NAME.test(name),
);
const aWait = rule('a positive whole number of milliseconds', (ms) => Number.isSafeInteger(ms) && ms > 0);
const aMethod = rule(
  "a function, or a method's name",
  (value) => typeof value === 'function' || typeof value === 'string',
);
const checkApproval = shape({
  when: aFunction,
  by: aFunction,
  preview: aMethod,
  expiresMs: aWait,
});
const someWaitOptions: Rule = (value, place) => typeof value === 'boolean' || shape({ expiresMs: aWait })(value, place);
const aDependency = shape({ tool: aName, bindings: anObject }, ['tool']);
const checkOptions = shape(
  {
    name: aToolName,
    description: aString,
    parameters: anything,
    returns: anything,
    effect: oneOf(...Object.keys(EFFECTS)),
    repeatable: aBoolean,
    group: aName,
    examples: aListOf(aString),
    available: aFunction,
    references: aBoolean,
    answer: aFunction,
    reconcile: aMethod,
    undo: aDependency,
    deferred: someWaitOptions,
    client: someWaitOptions,
    approval: (value, place) => typeof value === 'boolean' || checkApproval(value, place),
  },
  ['name'],
);
const checkDependencies = aListOf(aDependency);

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

  const { name, client, deferred, effect = client ? 'read' : undefined, returns, group, examples, approval } = options;
  const waitsFor = (['approval', 'deferred', 'client'] as const).find((option) => options[option]);
  if (waitsFor && !defaults.store) {
    throw new ConfigurationError(
      `${origin}: ${waitsFor} needs a store, where the call can wait. Add store: sqliteStore('runs.sqlite') to OrchestratorModule.`,
    );
  }
  if (client && deferred)
    throw new ConfigurationError(
      `${origin}: a result comes from settle() or from the client. Remove "deferred" or "client".`,
    );
  const methods = { 'approval.preview': isObject(approval) && approval.preview, reconcile: options.reconcile };
  for (const [option, method] of Object.entries(methods)) {
    if (typeof method !== 'string' || declaration.hasMethod?.(method)) continue;
    throw new ConfigurationError(
      `${origin}: ${option} is ${quote(method)}, which is no method of its provider. Correct the name, or give a function.`,
    );
  }
  const forWrites = (['reconcile', 'undo'] as const).find((option) => options[option]);
  if (forWrites && !EFFECTS[effect ?? 'write'].isWrite)
    throw new ConfigurationError(`${origin}: a read has nothing to ${forWrites}. Remove that, or correct its effect.`);
  const waits = client || deferred;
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
    waits: waits ? { on: client ? 'client' : 'settle', ...(waits !== true && waits) } : undefined,
    returns,
    available: options.available,
    claimsToRead: declaration.claimsToRead,
    isRequest: declaration.isRequest,
    repeatable: options.repeatable || declaration.claimsToRead,
    references: options.references,
    answer: options.answer,
    reconcile: options.reconcile,
    undo: options.undo,
    workflow: declaration.workflow,
    handler: () => declaration.handler(validator),
  };
}

function asSentence(name: string): string {
  const words = inWords(name).trim().toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}
