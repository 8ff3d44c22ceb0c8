import type { Fact, PlannedCall, ResolvedCall, Stamped } from './events.js';
import type { Json } from './json.js';
import type { Call, Outcome, Run, Usage } from './run.js';

export interface CallState extends PlannedCall, Partial<ResolvedCall> {
  key?: string;
  outcome?: Outcome;
  startedAt?: number;
  endedAt?: number;
  /** The list of a `forEach`, once it is known. */
  items?: Json[];
  /** The calls whose `parent` this is. */
  children?: CallState[];
}

export interface RunState extends Omit<Run, 'calls' | 'approvals'> {
  /** In the order they were planned. */
  calls: Map<string, CallState>;
  /** What counts against `maxCalls`: an expanded `forEach` counts as its calls. */
  callCount: number;
}

export function emptyState(id: string): RunState {
  const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
  return { id, status: 'running', text: '', calls: new Map(), callCount: 0, messages: [], usage, turns: 0 };
}

/** The only function that changes a run. */
export function apply(state: RunState, fact: Stamped<Fact>): void {
  switch (fact.type) {
    case 'started':
      state.messages = [...fact.input];
      break;
    case 'replied':
      state.turns = fact.turn;
      state.messages.push(fact.message);
      addUsage(state.usage, fact.usage);
      break;
    case 'call_planned': {
      const call: CallState = { ...fact };
      state.calls.set(fact.id, call);
      state.callCount++;
      if (fact.parent) (callOf(state, fact.parent).children ??= []).push(call);
      break;
    }
    case 'expanded':
      Object.assign(callOf(state, fact.id), { items: fact.items, dependsOn: fact.dependsOn, layer: fact.layer });
      if (fact.items) state.callCount--;
      break;
    case 'joined': {
      const step = callOf(state, fact.id);
      const results = elementsOf(step).flatMap(({ outcome }) =>
        outcome?.result === undefined ? [] : [outcome.result],
      );
      const isWhole = results.length === elementsOf(step).filter((call) => !isConditionFalse(call)).length;
      step.outcome = gaveResult(fact) && isWhole ? { ...fact.outcome, result: results } : fact.outcome;
      break;
    }
    case 'call_started':
      Object.assign(callOf(state, fact.id), resolvedPart(fact), { key: fact.key, startedAt: fact.at });
      break;
    case 'call_settled':
      Object.assign(callOf(state, fact.id), resolvedPart(fact), { outcome: fact.outcome, endedAt: fact.at });
      break;
    case 'answered':
      state.messages = state.messages.concat(fact.messages);
      break;
    case 'ended':
      Object.assign(state, { status: fact.status, text: fact.text, limit: fact.limit, error: fact.error });
      if (fact.limit && fact.text && state.messages.at(-1)?.role === 'tool') {
        state.messages.push({ role: 'assistant', content: fact.text });
      }
      addUsage(state.usage, fact.usage);
  }
}

export function callOf(state: RunState, id: string): CallState {
  const call = state.calls.get(id);
  if (!call) throw new Error(`Call ${id} is not in run ${state.id}.`);
  return call;
}

type Settled = { outcome?: Outcome };

export const gaveResult = ({ outcome }: Settled): boolean => outcome?.status === 'ok' || outcome?.status === 'fallback';
export const isConditionFalse = ({ outcome }: Settled): boolean => outcome?.error?.code === 'condition_false';

/** The calls of a `forEach`, without their prerequisites. */
export function elementsOf({ children = [] }: CallState): CallState[] {
  return children.filter(({ element }) => element);
}

/** In the order they were written, with each `forEach` replaced by its calls. */
export function finishedCalls(state: RunState): Call[] {
  // The calls of one `forEach` share their list, which can hold all the calls of another.
  const flattened = new Map<string, string[]>();
  const callIds = (ids: string[]): string[] => {
    if (!ids.some((id) => state.calls.get(id)?.items)) return ids;
    const key = ids.join();
    const idsOf = (call: CallState): string[] => (call.items ? elementsOf(call).map(({ id }) => id) : [call.id]);
    if (!flattened.has(key))
      flattened.set(
        key,
        ids.flatMap((id) => idsOf(callOf(state, id))),
      );
    return flattened.get(key)!;
  };

  const calls: Call[] = [];
  const add = (call: CallState): void => {
    const { id, step, element, tool, args = {}, outcome, added, layer, endedAt = 0, startedAt = endedAt } = call;
    call.children?.forEach(add);
    if (!outcome || call.items) return;
    const marks = { ...(step !== undefined && { step }), ...(element && { element }), ...(added && { added }) };
    calls.push({ id, ...marks, tool, args, ...outcome, dependsOn: callIds(call.dependsOn), layer, startedAt, endedAt });
  };
  for (const call of state.calls.values()) if (!call.parent) add(call);
  return calls;
}

export function toRun(state: RunState): Run {
  const { id, status, text, turns, limit, error } = state;
  return {
    id,
    status,
    text,
    calls: finishedCalls(state),
    messages: [...state.messages],
    usage: { ...state.usage },
    turns,
    approvals: [],
    ...(limit && { limit }),
    ...(error && { error }),
  };
}

function resolvedPart({ args, lent, fingerprint }: ResolvedCall): ResolvedCall {
  return { args, lent, fingerprint };
}

function addUsage(total: Usage, usage: Usage | undefined): void {
  if (!usage) return;
  total.inputTokens += usage.inputTokens;
  total.outputTokens += usage.outputTokens;
  total.totalTokens += usage.totalTokens;
}
