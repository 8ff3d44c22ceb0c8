import type { CallInFlight, Result } from '../../call/call-in-flight.js';
import type { ChatModel, ModelRequest, Reply } from '../../model/model.js';
import type { Run, Usage } from '../../types/run.js';
import type { Caller } from '../../types/tool-context.js';
import type { StopSignal } from '../../util/stop-signal.js';
import type { RunState } from '../state/state.js';

export type AskModel = (request: ModelRequest) => Promise<Reply>;

/** Wraps parts of a run. Telemetry is one, and the application's `RunHooks` together are another. */
export interface Hook {
  /** Around a run, from its start or resume until it ends or parks. */
  aroundRun?: (run: HookedRun, next: () => Promise<Run>) => Promise<Run>;
  aroundModel?: (run: HookedRun, request: ModelRequest, next: AskModel) => Promise<Reply>;
  /** Around all of a call's stages. */
  traceCall?: Hook['aroundCall'];
  /** Around a call's guards, interceptors, policies and method. */
  aroundCall?: (call: CallInFlight, next: () => Promise<Result>) => Promise<Result>;
}

export interface HookedRun {
  readonly state: RunState;
  readonly stop: StopSignal;
  readonly caller: Caller;
  readonly budget: { wasted?: Usage };
  model(): ChatModel;
}

/** Runs `innermost` inside all the hooks, of which the first is outermost. */
export function wrapIn<H, T>(hooks: readonly H[], innermost: () => T, wrap: (hook: H, next: () => T) => T): T {
  return hooks.reduceRight((next, hook) => () => wrap(hook, next), innermost)();
}

/** `undefined` if none of the hooks has this part. */
export function asOne(all: readonly Hook[], part: 'traceCall' | 'aroundCall'): Hook['aroundCall'] {
  const hooks = all.filter((hook) => hook[part]);
  return hooks.length > 0 ? (call, next) => wrapIn(hooks, next, (hook, inner) => hook[part]!(call, inner)) : undefined;
}
