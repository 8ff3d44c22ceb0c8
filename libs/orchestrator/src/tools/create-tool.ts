import { checkResilience, type ResilienceOptions } from '../policies/options.js';
import { createPolicy, type ResilienceLayers, type SharedLimits } from '../policies/policy.js';
import type { SharedPools } from '../policies/shared-pools.js';
import { parsePath } from '../schema/path/parse.js';
import { shapeAt, shapeOfAll } from '../schema/path/shape-at.js';
import { resultSchema } from '../schema/read-schema.js';
import type { Validator } from '../schema/validator.js';
import { EFFECTS } from '../types/effects.js';
import { ConfigurationError } from '../types/errors.js';
import { explained } from '../util/check-options.js';
import { isObject } from '../util/json.js';
import { logWarning } from '../util/log.js';
import { inWords, quote } from '../util/text.js';
import { fieldTestOf } from './depends-on.js';
import { checkDependencies, checkToolOptions, type Dependency, type ToolOptions, WAITING_OPTIONS } from './options.js';
import type { Handler, Tool, ToolSpec, UnlinkedTool, WorkflowPlan } from './tool.js';

/** A tool as it was declared, by decorators or at run time. */
export interface ToolDeclaration {
  origin: string;
  options: ToolOptions & { name: string };
  claimsToRead?: true;
  isRequest?: true;
  workflow?: WorkflowPlan;
  childRun?: Tool['childRun'];
  dependsOn: readonly Dependency[];
  resilience: Omit<ResilienceLayers, 'module'>;
  /** For a method of a provider: whether that has another of this name. */
  hasMethod?(name: string): boolean;
  createValidator(): Validator;
  handler(validator: Validator): Handler;
}

/** The module's options that bear on tools. */
export interface ToolDefaults {
  resilience?: ResilienceOptions;
  store?: { coordinator?: Omit<SharedLimits, 'pools'> };
  loadUser?: unknown;
}

/** Checks a declaration, and joins it to its validator and its policy. */
export function createTool(declaration: ToolDeclaration, defaults: ToolDefaults, pools: SharedPools): UnlinkedTool {
  const { origin, options, dependsOn, resilience } = declaration;
  checkToolOptions(options, `${origin}: options`);
  checkDependencies(dependsOn, `${origin}: dependsOn`);
  for (const layer of Object.values(resilience)) if (layer) checkResilience(layer, `${origin}: resilience`);

  const { name, client, deferred, effect = client ? 'read' : undefined, returns, group, examples, approval } = options;
  const waitsFor = (['approval', ...WAITING_OPTIONS] as const).find((option) => options[option]);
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
  const paths = {
    private: options.private ?? [],
    vouches: Object.values(isObject(options.vouches) ? options.vouches : {}),
  };
  for (const [option, all] of Object.entries(paths))
    for (const path of all)
      explained(`The ${option} path '${path}' of ${origin}`, () =>
        shapeAt(shapeOfAll(spec.returns), parsePath(path.slice('result'.length))),
      );
  warnOfUnknownContent(spec, options.content);
  return {
    ...options,
    spec,
    validator,
    policy,
    approval: approval === true ? {} : approval || undefined,
    waits: !!declaration.childRun || WAITING_OPTIONS.some((option) => options[option]),
    onlyStarts: deferred ? true : undefined,
    claimsToRead: declaration.claimsToRead,
    isRequest: declaration.isRequest,
    repeatable: options.repeatable || declaration.claimsToRead,
    workflow: declaration.workflow,
    childRun: declaration.childRun,
    handler: () => declaration.handler(validator),
  };
}

/** Only a warning, since an open object or a prerequisite may have a field that the schema does not name. */
function warnOfUnknownContent({ parameters, origin }: ToolSpec, content: readonly string[] | undefined): void {
  if (!content || !parameters.properties) return;
  const isField = fieldTestOf(parameters);
  for (const name of content.filter((one) => !isField(one)))
    logWarning(
      `${origin}: content has ${quote(name)}, which is none of its parameters. Name a nested field by its own key.`,
    );
}

function asSentence(name: string): string {
  const words = inWords(name).trim().toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}
