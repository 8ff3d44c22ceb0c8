import { types } from 'node:util';
import type { InjectionGuardOptions } from '../../features/injection-guard/intent.js';
import type { PrivatePattern } from '../../features/privacy/patterns.js';
import { aModel, aModelOverride, type ModelOverride } from '../../model/model-options.js';
import type { ChatModel, ModelOptions } from '../../model/model.js';
import { checkResilience, type ResilienceOptions } from '../../policies/options.js';
import type { ResultSchema } from '../../schema/read-schema.js';
import { PERMISSION_RULES, type ToolPermissions } from '../../tools/permissions.js';
import type { AnyUser, Limits } from '../../types/run.js';
import {
  aBoolean,
  aCount,
  aCountOrInfinity,
  aDuration,
  aFunction,
  aListOf,
  anObject,
  anything,
  aString,
  rule,
  type Rule,
  shape,
} from '../../util/check-options.js';
import { quote, STORABLE_NAME } from '../../util/text.js';
import { type HookOption, someHooks } from '../hooks/instances.js';
import type { OwnerOptions } from './owners.js';

export interface SafetyOptions {
  /** Holds for approval the writes that text from outsiders may have chosen. An assistant's replaces the module's. */
  injectionGuard?: boolean | InjectionGuardOptions;
  /** What the model sees only as placeholders, in any text. An assistant's are added to the module's. */
  private?: readonly PrivatePattern[];
}

/** A named way of running. Each setting is over the module's, and under the run's. */
export interface Assistant extends ToolPermissions, SafetyOptions {
  /** Merged over the module's. */
  model?: ModelOverride;
  system?: string;
  /** Merged over the module's. */
  limits?: Partial<Limits>;
  plans?: boolean;
  output?: ResultSchema;
  /** They run after the module's. */
  hooks?: readonly HookOption[];
}

/** It is asked again, for the run's owner, each time that a stored run goes on. */
export type AssistantFunction = (user: any) => Assistant | Promise<Assistant>;

/** The module's options that bear on every run. */
export interface RunDefaults extends OwnerOptions, SafetyOptions {
  /** Optional: `runPlan()` needs none, and an assistant or a run can bring its own. */
  model?: ModelOptions | ChatModel;
  system?: string;
  limits?: Partial<Limits>;
  /** Offers the model `run_plan`. Default: true. */
  plans?: boolean;
  /** The one named `default` serves the runs that name none. */
  assistants?: Record<string, Assistant | AssistantFunction>;
  /** They run in this order. */
  hooks?: readonly HookOption[];
  /** The defaults under every `@Resilient()`. */
  resilience?: ResilienceOptions;
  /** The owner of a resumed or background run, with their current rights. Nothing, if they no longer exist. */
  loadUser?: (
    id: any,
    run: { tenant: string | undefined },
  ) => RunOptions['user'] | null | Promise<RunOptions['user'] | null>;
}

export interface RunOptions<Output extends ResultSchema = ResultSchema> extends ToolPermissions {
  /** The name of one of the module's `assistants`. The run's own `tools` and `groups` can only narrow that one's. */
  assistant?: string;
  /** Who the run acts for. Default: `request.user`. */
  user?: AnyUser & Record<string, any>;
  /** What guards, interceptors and request-scoped providers see as the request. */
  request?: object;
  signal?: AbortSignal;
  /** Replaces the assistant's, or the module's. */
  system?: string;
  /** Merged over the assistant's and the module's. */
  model?: ModelOverride;
  /** Merged over the assistant's and the module's. */
  limits?: Partial<Limits>;
  /** A schema for the answer, in the forms of a tool's `returns`. The result is `run.output`. */
  output?: Output;
  /** Goes on with this conversation of the user, or starts it. It needs a store. */
  conversationId?: string;
  /** A second run of the user with this key is the first one, or goes on from it if the model failed. */
  idempotencyKey?: string;
}

const someLimits = shape({
  maxTurns: aCount,
  maxCalls: aCountOrInfinity,
  maxParallel: aCountOrInfinity,
  deadlineMs: aDuration,
  maxTokens: aCountOrInfinity,
  maxCost: rule('a number above 0', (cost) => typeof cost === 'number' && cost > 0),
  maxResultChars: aCountOrInfinity,
  maxValueBytes: aCount,
  maxRunBytes: aCountOrInfinity,
  maxHistoryChars: aCount,
});

const aSchema = rule('a schema', (schema) => Object(schema) === schema);
const SHARED_RULES = { system: aString, limits: someLimits };

const SAFETY_RULES: Record<keyof SafetyOptions, Rule> = {
  injectionGuard: (value, place) => typeof value === 'boolean' || shape({ intent: aFunction })(value, place),
  private: aListOf(
    rule(
      "'email', 'phone' or a RegExp that does not start with ^, since a value may be inside a sentence",
      (one) =>
        one === 'email' || one === 'phone' || (types.isRegExp(one) && (one.multiline || !one.source.startsWith('^'))),
    ),
  ),
};

export const checkAssistant = shape({
  ...SAFETY_RULES,
  model: aModelOverride,
  ...SHARED_RULES,
  ...PERMISSION_RULES,
  plans: aBoolean,
  output: aSchema,
  hooks: someHooks,
});

export const DEFAULTS_RULES: Record<keyof RunDefaults, Rule> = {
  model: aModel,
  ...SAFETY_RULES,
  ...SHARED_RULES,
  plans: aBoolean,
  assistants: (assistants, place) => {
    anObject(assistants, place);
    for (const [name, assistant] of Object.entries(assistants as object)) {
      rule('named with 1 to 200 visible characters', () => STORABLE_NAME.test(name))(
        assistant,
        `${place}[${quote(name)}]`,
      );
      if (typeof assistant !== 'function') checkAssistant(assistant, `${place}.${name}`);
    }
  },
  hooks: someHooks,
  resilience: checkResilience,
  loadUser: aFunction,
  tenantOf: aFunction,
  crossTenant: aFunction,
};

export const checkRunOptions = shape({
  user: anObject,
  request: anObject,
  signal: rule('an AbortSignal', (value) => typeof value?.addEventListener === 'function'),
  assistant: aString,
  model: aModelOverride,
  ...SHARED_RULES,
  ...PERMISSION_RULES,
  output: aSchema,
  // These come from clients, so a wrong one is an InputError.
  conversationId: anything,
  idempotencyKey: anything,
});

export const userOf = ({
  request,
  user = (request as Pick<RunOptions, 'user'> | undefined)?.user,
}: RunOptions): RunOptions['user'] => user;
