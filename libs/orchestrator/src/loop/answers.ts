import type { CallState } from '../core/run-state.js';
import { cut } from '../core/text.js';

const FALLBACK = 'The tool is unavailable, so this is a fallback value and not real data.';
const FROM_FALLBACK = 'This call ran on a fallback value, not on real data.';
const UNKNOWN = 'It may or may not have taken effect.';

/** What the model is told about one call: its bare result if there is nothing else to say. */
export function answerFor(call: CallState, timesDone: number, maxChars: number): string {
  const { status, result, error } = call.outcome!;
  const note = noteFor(call, timesDone);
  if (status === 'ok' && !note) return fitted(JSON.stringify(result), {}, maxChars) ?? JSON.stringify(result);

  const head = { status, note, error: error && { ...error, message: cut(error.message, Math.max(200, maxChars / 2)) } };
  if (result === undefined) return JSON.stringify(head);
  return fitted(JSON.stringify(result), head, maxChars) ?? JSON.stringify({ ...head, result });
}

function noteFor({ outcome, effect }: CallState, timesDone: number): string | undefined {
  const { status, repeatOf, fromFallback, result } = outcome!;
  if (status === 'fallback') return FALLBACK;
  if (status === 'unknown') {
    return `${UNKNOWN} ${effect === 'write' ? 'Do not send it again: check with a read, or tell the user.' : 'It is safe to send the same call again.'}`;
  }
  if (repeatOf) {
    const times = timesDone > 1 ? `${timesDone + 1} times` : 'twice';
    return `Nothing ran: this call was already done, and this is its result. To really run it once more, send it ${times} in one reply.`;
  }
  if (fromFallback) return FROM_FALLBACK;
  return status === 'ok' && result === undefined
    ? 'The call took effect, but its result is not available. Do not repeat it.'
    : undefined;
}

/** A result that is too long, cut so that the whole answer fits. `undefined` if it fits as it is. */
function fitted(json: string, head: object, maxChars: number): string | undefined {
  const headChars = JSON.stringify(head).length - '{}'.length;
  if (json.length + (headChars && headChars + ',"result":{}'.length) <= maxChars) return undefined;
  const truncated = `The result has ${json.length} characters and was cut. Only its start is shown.`;
  const answerWith = (start: string): string => JSON.stringify({ status: 'ok', ...head, truncated, start });
  // Escaping makes the start longer, by an amount that depends on what is in it.
  let start = cut(json, maxChars - answerWith('').length);
  for (
    let over = answerWith(start).length - maxChars;
    over > 0 && start.length > 1;
    over = answerWith(start).length - maxChars
  ) {
    start = cut(start, start.length - Math.ceil(over / 2));
  }
  return answerWith(start);
}
