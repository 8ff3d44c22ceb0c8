import type { Fact, PlannedCall, ResolvedCall, Stamped } from './events.js';
import type { Call, Outcome, Run, Usage } from './run.js';

export interface CallState extends PlannedCall, Partial<ResolvedCall> {
  key?: string;
  outcome?: Outcome;
  startedAt?: number;
  endedAt?: number;
}

export interface RunState extends Omit<Run, 'calls' | 'approvals'> {
  /** In the order they were planned. */
  calls: Map<string, CallState>;
}

export function emptyState(id: string): RunState {
  const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
  return { id, status: 'running', text: '', calls: new Map(), messages: [], usage, turns: 0 };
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
    case 'call_planned':
      state.calls.set(fact.id, { ...fact });
      break;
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

export function finishedCalls(state: RunState): Call[] {
  const calls: Call[] = [];
  for (const call of state.calls.values()) {
    const { id, step, tool, args = {}, outcome, added, dependsOn, layer, endedAt = 0, startedAt = endedAt } = call;
    if (!outcome) continue;
    const marks = { ...(step !== undefined && { step }), ...(added && { added }) };
    calls.push({ id, ...marks, tool, args, ...outcome, dependsOn, layer, startedAt, endedAt });
  }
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
