import type { Started } from '../../run/state/facts.js';
import type { RunState } from '../../run/state/state.js';
import { allCallsOf, isWaiting } from '../../types/call-record.js';
import { RefusalError } from '../../types/errors.js';
import { isParked } from '../../types/run.js';
import { isSameJson } from '../../util/json.js';
import { isJudgedWrite } from '../writes/ledger/unknown-writes.js';
import { type ClientRequest, RETRY_WINDOW_MS } from './client-request.js';

/** What becomes of a named request, given the latest run of that name, which has ended or is parked. */
export type RetryVerdict =
  | 'new'
  /** A new run takes the earlier one's place, and goes on from its calls. */
  | 'go on'
  /** The same, from the start: the earlier one wrote nothing, and what it read may be stale. */
  | 'start over'
  | 'answer';

/** The run has made a write, or still may. */
export const hasWrites = (state: RunState): boolean =>
  allCallsOf(state).some((call) => isJudgedWrite(call) && (call.key !== undefined || isWaiting(call)));

/** Starting over would repeat a write, or forget what its owner has added. */
export const mustGoOn = (state: RunState): boolean => state.added.length > 0 || hasWrites(state);

export const hasWaited = (state: RunState): boolean =>
  allCallsOf(state).some(({ approval, waiting }) => approval ?? waiting);

/** A cancel or a hook's refusal was meant, so it is the key's answer. */
export function verdictByKey({ error }: RunState): RetryVerdict {
  return error && /^(?:model_|store_|invalid_output)/.test(error.code) ? 'go on' : 'answer';
}

/** `hasJoined`: the earlier run was still going when this request came. */
export function verdictInChat(
  state: RunState,
  { regenerates }: ClientRequest,
  { isAnswered, hasJoined }: { isAnswered: boolean; hasJoined: boolean },
): RetryVerdict {
  if (!regenerates && state.lastFactAt < Date.now() - RETRY_WINDOW_MS) return 'new';
  const wantsOther = !!state.error || (regenerates && isAnswered && !isParked(state.status));
  if (mustGoOn(state)) return wantsOther ? 'go on' : 'answer';
  if (hasJoined && !wantsOther) return 'answer';
  return regenerates || state.error ? 'start over' : 'new';
}

/** A key must not reveal, or stand for, a run that its caller did not ask for in the same way. */
export function refuseOtherUseOfKey(first: Started, now: Started): void {
  const asked = ({ input, plan, options }: Started): unknown =>
    JSON.parse(JSON.stringify({ input, plan, conversationId: options.conversationId }));
  // A program's run has no route, and one of format 1 has no assistant.
  const agree = (one?: string, other?: string): boolean => !one || !other || one === other;
  const isSameRoute = agree(first.route, now.route) && agree(first.options.assistant, now.options.assistant);
  if (isSameRoute && isSameJson(asked(first), asked(now))) return;
  throw new RefusalError(
    'key_reused',
    `This idempotency key belongs to a request ${isSameRoute ? 'with other input' : 'for another route or assistant'}. Use a new key for each new request.`,
  );
}
