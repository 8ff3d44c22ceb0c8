import { aSubAssistant, type SubAssistant } from '../features/sub-assistant/sub-assistants.js';
import { type CapacityOptions, checkCapacity } from '../host/capacity.js';
import { CONNECTION_RULES } from '../model/model-options.js';
import type { Plan } from '../plan/parse/syntax.js';
import { DEFAULTS_RULES, type RunDefaults } from '../run/settings/options.js';
import { aStore, type RunStore } from '../store/store.js';
import type { TelemetryOptions } from '../telemetry/telemetry.js';
import type { ToolDefinition } from '../tools/registry.js';
import { type RoutingOptions, routingRule } from '../tools/search/options.js';
import { aBoolean, aCount, aFunction, aListOf, notAnOption, orFalse, rule, shape } from '../util/check-options.js';
import type { SignInOptions } from './sign-in.js';
import type { WorkerOptions } from './worker-pool.js';

/**
 * A plan that a model calls as one tool. Its steps read the call's arguments as `${args.name}`. Guards and
 * interceptors run for each step, and not for the workflow's own call.
 */
export interface Workflow extends Pick<
  ToolDefinition,
  | 'name'
  | 'description'
  | 'parameters'
  | 'returns'
  | 'group'
  | 'examples'
  | 'available'
  | 'approval'
  | 'answer'
  | 'dependsOn'
  | 'vouches'
  | 'content'
  | 'sendsOut'
  | 'private'
> {
  plan: Plan | string;
}

export interface OrchestratorOptions extends RunDefaults, SignInOptions {
  workflows?: readonly Workflow[];
  /** Assistants that others can call as tools. */
  subAssistants?: readonly SubAssistant[];
  /** How the tools of a large catalogue are chosen for each request. */
  routing?: RoutingOptions;
  /** How many runs this process takes on. */
  capacity?: CapacityOptions;
  /** The threads of `WorkerPool`. */
  workers?: WorkerOptions;
  /** OpenTelemetry is on if the application has `@opentelemetry/api`. */
  telemetry?: TelemetryOptions | false;
  /** Keeps runs, for approvals, conversations and recovery after a crash. */
  store?: RunStore;
}

export const checkModuleOptions = shape({
  ...DEFAULTS_RULES,
  routing: routingRule(CONNECTION_RULES),
  workflows: aListOf(rule('a workflow, with a name and a plan', (workflow) => workflow?.plan !== undefined)),
  subAssistants: aListOf(aSubAssistant),
  store: aStore,
  capacity: checkCapacity,
  signIn: aFunction,
  signInGuards: aListOf(rule('a guard class', (guard) => typeof guard === 'function')),
  workers: shape({ maxThreads: aCount }),
  telemetry: orFalse(shape({ content: aBoolean })),
  http: notAnOption('cannot come from the factory, since routes are made before it runs. Put it beside useFactory.'),
});
