import { withoutUndefined } from '../core/json.js';
import { type Message, type ToolMessage, withoutOrigin } from '../core/messages.js';
import type { Approval, Call, Outcome, Run } from '../core/run.js';
import type { Fact, RunEvent, Stamped } from './facts.js';
import { callOf, type CallState, elementsOf, isPending, type RunState } from './state.js';

const PARKED: Outcome = { status: 'awaiting_approval', attempts: 0 };

export const outcomeSoFar = (call: CallState): Outcome | undefined => (isPending(call) ? PARKED : call.outcome);

export function pendingApprovals({ calls }: RunState): Approval[] {
  return [...calls.values()].filter(isPending).map(({ approval }) => approval!);
}

/** The event for a fact that has just been applied. */
export function eventFor(fact: Stamped<Fact>, state: RunState): RunEvent {
  const seq = state.factCount;
  return fact.type === 'ended' || fact.type === 'paused' ? { ...fact, seq, run: toRun(state) } : { ...fact, seq };
}

/** In the order they were written, with each `forEach` replaced by its calls. */
export function listCalls(state: RunState): Call[] {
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
    const { id, step, element, tool, args = {}, added, decision, layer, endedAt = 0, startedAt = endedAt } = call;
    const outcome = outcomeSoFar(call);
    call.children?.forEach(add);
    if (!outcome || call.items) return;
    const marks = withoutUndefined({ step, element, added, decision });
    calls.push({ id, ...marks, tool, args, ...outcome, dependsOn: callIds(call.dependsOn), layer, startedAt, endedAt });
  };
  for (const call of state.calls.values()) if (!call.parent) add(call);
  return calls;
}

export function toRun(state: RunState): Run {
  const { id, status, text, output, turns, limit, error } = state;
  return {
    id,
    status,
    text,
    calls: listCalls(state),
    messages: historyOf(state).map(withoutOrigin),
    usage: { ...state.usage },
    turns,
    approvals: pendingApprovals(state),
    ...(output !== undefined && { output }),
    ...(limit && { limit }),
    ...(error && { error }),
  };
}

export const historyOf = (state: RunState): Message[] => state.messages.concat(interimAnswers(state));

/** Keeps `messages` valid for a provider while calls are still open. */
function interimAnswers(state: RunState): ToolMessage[] {
  const content = '{"status":"unknown","note":"The run has not reported on this call. It may have taken effect."}';
  const calls = state.reply?.message.tool_calls ?? [];
  return state.interimAnswers ?? calls.map(({ id }) => ({ role: 'tool', tool_call_id: id, content }));
}
