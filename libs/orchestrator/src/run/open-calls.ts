import type { CallError, Outcome, Verdict } from '../core/run.js';
import { joinedOutcome } from '../plan/inputs.js';
import type { CallHost } from './active-run.js';
import type { ResolvedCall } from './facts.js';
import type { CallState } from './state.js';

/** For a call with no outcome that is not running here: its process ended after it was journalled. */
export const wasWriting = ({ effect, key }: CallState): boolean => effect !== 'read' && key !== undefined;

export const recorded = ({ args = {}, lent, fingerprint }: CallState): ResolvedCall => ({ args, lent, fingerprint });

export function lostOutcome(): Outcome {
  return {
    status: 'unknown',
    error: { code: 'interrupted', message: 'The server stopped while this call was running.' },
    attempts: 0,
  };
}

export function deniedOutcome({ by, reason }: Verdict): Outcome {
  const message = by === undefined ? reason! : `A person denied this call${reason ? `: ${reason}` : '.'}`;
  return { status: 'denied', error: { code: 'denied', message }, attempts: 0 };
}

/** Gives an outcome to every call that has none, when the turn cannot go on. */
export function closeOpenCalls(run: CallHost, error: CallError): void {
  const open = [...run.state.calls.values()].filter(({ outcome }) => !outcome);
  for (const call of open.filter(({ items }) => !items)) {
    const { id, tool, decision } = call;
    const outcome: Outcome = wasWriting(call)
      ? { ...lostOutcome(), attempts: 1 }
      : decision?.approve === false
        ? deniedOutcome(decision)
        : { status: 'skipped', error, attempts: 0 };
    run.record({ type: 'call_settled', id, tool, ...recorded(call), outcome });
  }
  for (const { id, items } of open)
    if (items) run.record({ type: 'joined', id, outcome: joinedOutcome(id, false, run.state) });
}
