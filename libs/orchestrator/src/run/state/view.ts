import { listCalls } from '../../call/list-calls.js';
import { approvalsAmong, awaitedAmong, waitingCalls } from '../../features/waiting/waiting-calls.js';
import { unresolvedIn } from '../../features/workflow/outcome.js';
import { withUnknownWrites } from '../../features/writes/unknown-in-messages.js';
import { allCallsOf, isUndone, withChildRuns } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { type Message, type ToolMessage, toPublicMessage } from '../../types/messages.js';
import type { Call, Run } from '../../types/run.js';
import { pick } from '../../util/json.js';
import type { RunState } from './state.js';

const startedWrites = new WeakMap<Run, Pick<Call, 'tool' | 'status'>[]>();

/** For a run that failed, or was cut off. A `Call` does not tell whether it is a write. */
export const startedWritesOf = (run: Run): Pick<Call, 'tool' | 'status'>[] => startedWrites.get(run) ?? [];

export function toRun(state: RunState): Run {
  const waiting = waitingCalls(state.calls);
  const run = {
    ...pick(state, ['id', 'status', 'text', 'output', 'turns', 'limit', 'error']),
    ...state.ending,
    ...(state.started && {
      ...pick(state.started, ['tenant', 'parent']),
      ...pick(state.started.options, ['assistant']),
    }),
    calls: listCalls(state.calls),
    messages: withUnknownWrites(historyOf(state).map(toPublicMessage), state),
    usage: { ...state.usage },
    approvals: approvalsAmong(waiting),
    waiting: awaitedAmong(waiting),
    unresolved: unresolvedIn(withChildRuns(state.calls)),
  };
  if (state.error || state.status === 'running') {
    const writes = allCallsOf(state).filter(
      (call) => EFFECTS[call.effect].isWrite && call.key !== undefined && !call.undoes && !isUndone(call),
    );
    startedWrites.set(
      run,
      writes.map(({ tool, outcome }) => ({ tool, status: outcome?.status ?? 'unknown' })),
    );
  }
  return run;
}

export const historyOf = (state: RunState): Message[] => state.messages.concat(interimAnswers(state));

/** Keeps `messages` valid for a provider while calls are still open. */
function interimAnswers(state: RunState): ToolMessage[] {
  const content = '{"status":"unknown","note":"The run has not reported on this call. It may have taken effect."}';
  const calls = state.reply?.message.tool_calls ?? [];
  return state.interimAnswers ?? calls.map(({ id }) => ({ role: 'tool', tool_call_id: id, content }));
}
