import type { CallInFlight, Result } from '../../call/call-in-flight.js';
import { outcomeOfWrapperError } from '../../call/outcome.js';
import { supervise } from '../../call/supervise.js';
import { isEmptyReply, type ModelCall, type ModelRequest, type Reply } from '../../model/model.js';
import { publicMessageOf } from '../../policies/classify-error.js';
import { gaveResult } from '../../types/call-record.js';
import { CallFailure, ModelError, OrchestratorError } from '../../types/errors.js';
import type { ToolCall } from '../../types/tool-context.js';
import { overlay } from '../../util/check-options.js';
import { deepCopy, isObject } from '../../util/json.js';
import { logFailure } from '../../util/log.js';
import { within, withinGrace } from '../../util/stop-signal.js';
import { quote } from '../../util/text.js';
import type { ActiveRun } from '../active-run.js';
import { toMessages } from '../settings/input.js';

/** The run that a model hook is called for. */
export interface RunInfo<User = any> {
  readonly id: string;
  readonly user: User;
  readonly tenant?: string;
  readonly assistant?: string;
  /** The request's number in the run, from 1. */
  readonly turn: number;
}

export interface HookReply extends Reply {
  /** The name of the model that answered, which may be the fallback. It is `custom` for a `ChatModel` without `info`. */
  model: string;
}

type MaybeChanged<T> = T | void | Promise<T | void>;

/** The application's own steps in every run. Each gets a copy of what it is shown. */
export interface RunHooks {
  /** It may return a request with other `messages` or fewer `tools`, for this request only. Throwing ends the run. */
  beforeModel?: (request: ModelRequest, run: RunInfo) => MaybeChanged<Partial<ModelRequest>>;
  /** It may return a changed reply. Throwing ends the run. */
  afterModel?: (reply: HookReply, run: RunInfo) => MaybeChanged<Partial<Reply>>;
  /**
   * `next()` runs the call's guards, interceptors and method. It resolves with the result, and rejects if there is
   * none. What the hook returns is ignored. A repeat or an invalid call never reaches it.
   */
  aroundCall?: (call: ToolCall, next: () => Promise<any>) => unknown;
}

/** A model hook threw. Its message may be shown to the run's user. */
export class HookError extends OrchestratorError<'stopped_by_hook'> {
  constructor(cause: unknown) {
    super(
      'stopped_by_hook',
      (cause instanceof CallFailure ? undefined : publicMessageOf(cause)) ?? 'A hook stopped the run.',
      { cause },
    );
  }
}

/** One request between the `beforeModel` and `afterModel` hooks, which both go in the order listed. */
export async function withModelHooks(
  run: ActiveRun,
  request: ModelRequest,
  next: (request: ModelRequest) => Promise<Reply>,
): Promise<Reply> {
  const { hooks: all, maxWaitMs } = run.settings;
  if (all.length === 0) return next(request);
  const { id, turns, started } = run.state;
  const info: RunInfo = Object.freeze({
    id,
    user: run.caller.user,
    tenant: run.caller.tenant,
    assistant: started!.options.assistant,
    turn: turns + 1,
  });
  const guarded = async <T>(
    name: string,
    work: () => Promise<T>,
    limited: typeof withinGrace<T> = within,
  ): Promise<T> => {
    try {
      return await limited(work(), run.stop, maxWaitMs, `The hook ${name}`);
    } catch (error) {
      if (error === run.stop.reason) throw error;
      if (error instanceof CallFailure || publicMessageOf(error) === undefined)
        logFailure(`The hook ${name} failed`, error);
      throw new HookError(error);
    }
  };

  for (const hooks of all.filter((one) => one.beforeModel)) {
    const copy = deepCopy(request);
    request = await guarded('beforeModel', async () =>
      changedRequest(request, copy, await hooks.beforeModel!(copy, info)),
    );
  }
  const after = async (given: Reply, mayChange: boolean): Promise<Reply> => {
    let reply = given;
    for (const hooks of all.filter((one) => one.afterModel)) {
      const copy = { ...deepCopy(reply), model: run.model().info?.name ?? 'custom' };
      const ask = async (): Promise<Reply> => {
        const returned = await hooks.afterModel!(copy, info);
        return mayChange ? changedReply(reply, returned) : reply;
      };
      reply = await guarded('afterModel', ask, mayChange ? within : withinGrace);
    }
    return reply;
  };
  run.budget.wasted = undefined;
  const reply = await next(request).catch(async (error: unknown) => {
    // A budget must hear of all that was paid for, or a user could stop each answer just before its end.
    const usage = (error instanceof ModelError && error.usage) || run.budget.wasted;
    if (usage) await after({ type: 'reply', text: '', calls: [], usage }, false).catch(() => undefined);
    throw error;
  });
  return after(reply, true);
}

/** A hook that masks its copy in place, and returns nothing, must not have the unmasked text sent. */
function changedRequest(request: ModelRequest, copy: ModelRequest, returned: unknown): ModelRequest {
  if (Array.isArray(returned)) throw new Error('it returned a list. Return a request: { ...request, messages }');
  const { messages = copy.messages, tools = copy.tools } = (
    isObject(returned) ? returned : {}
  ) as Partial<ModelRequest>;
  const offered = new Map(request.tools.map((tool) => [tool.function.name, tool]));
  const kept = tools.map(({ function: { name } }) => {
    if (!offered.has(name)) throw new Error(`it can remove tools but not add one, and added ${quote(name)}`);
    return offered.get(name)!;
  });
  return { ...request, messages: toMessages(messages, 'its messages'), tools: kept };
}

/** What else a hook returns, such as the count from `push()`, is no reply. */
function changedReply(reply: Reply, returned: unknown): Reply {
  if (!isObject(returned) || !('text' in returned || 'calls' in returned)) return reply;
  const changed = overlay(reply, deepCopy(returned) as Partial<Reply>);
  const isCall = (call: ModelCall): boolean => typeof call?.name === 'string' && typeof call.arguments === 'string';
  if (
    typeof changed.text !== 'string' ||
    !Array.isArray(changed.calls) ||
    !changed.calls.every(isCall) ||
    isEmptyReply(changed)
  ) {
    throw new Error('its reply needs some "text", or "calls" that each have a "name" and "arguments" as JSON text');
  }
  return changed;
}

/** The call's result is what came from further in, whatever the hook returns. A hook can only make it worse, by throwing. */
export async function aroundCall(hooks: RunHooks, call: CallInFlight, next: () => Promise<Result>): Promise<Result> {
  let result: Result | undefined;
  const hasFailed = (): boolean => !!result && !('on' in result) && !gaveResult({ outcome: result });
  const rest = async (): Promise<unknown> => {
    result = await next();
    if ('on' in result) return undefined;
    // So that a transaction around the call is rolled back.
    if (hasFailed())
      throw Object.assign(new CallFailure(result.error!.code, result.error!.message), { cause: call.failures.at(-1) });
    return deepCopy(result.result);
  };
  try {
    await supervise(call, 'The hook aroundCall', rest, async (proceed) => {
      let answer: Promise<unknown> | undefined;
      await hooks.aroundCall!({ ...call.view, args: deepCopy(call.args) }, () => (answer = proceed()));
      if (!answer)
        throw new Error('The hook aroundCall ended without calling next(). To refuse a call, throw a ToolError.');
      return answer;
    });
    return result!;
  } catch (error) {
    return hasFailed() ? result! : outcomeOfWrapperError(call, error);
  }
}
