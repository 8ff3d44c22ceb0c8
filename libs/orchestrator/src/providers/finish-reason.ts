import type { Reply } from '../model/model.js';
import { ModelError } from '../types/errors.js';
import { isObject, parseOrUndefined } from '../util/json.js';
import { cut } from '../util/text.js';
import { Refusal } from './explain-error.js';

const FINISHED = /^(?:|stop|stop_sequence|end_turn|eos|tool[_-]calls|tool_use|function_call)$/;
const CUT_OFF = /^(?:length|max_tokens|model_length|model_context_window_exceeded)$/;
// Gemini puts its own reason after a colon.
const FILTERED =
  /^(?:content[_-]filter|sensitive|refusal|safety|recitation|blocklist|prohibited_content|spii|guardrail|language|image_)/;
const BAD_CALL = /^function_call_filter|malformed_|unexpected_tool_call|too_many_tool_calls/;
const BROKEN =
  /^(?:(?:\w+_)?error|failed|other|insufficient_system_resource|abort(?:ed)?|cancell?ed|interrupted|timeout|pause_turn|missing_thought_signature)$/;

/** `unknown` is a reason that we have never heard of, so a call that is not complete may have been broken off. */
export type Finish = 'finished' | 'cut off' | 'unknown';

/** Throws if the provider says that the reply must not be used. */
export function checkFinish(given: string, reply: Pick<Reply, 'text' | 'usage'> & { hasCalls: boolean }): Finish {
  const reason = given.toLowerCase();
  const { usage } = reply;
  if (FILTERED.test(reason))
    throw new ModelError('model_rejected', `The provider's filter ended the reply (${cut(given, 100)}).`, { usage });
  if (BAD_CALL.test(reason))
    throw new ModelError('model_bad_reply', `The provider could not read the model's call (${cut(given, 100)}).`, {
      usage,
    });
  if (BROKEN.test(reason)) throw new Refusal(`the reply ended with ${reason}`);
  if (reason === 'model_context_window_exceeded' && !reply.text && !reply.hasCalls)
    throw new ModelError('model_rejected', "The prompt fills the model's context window.", {
      problem: 'too_long',
      usage,
    });
  return CUT_OFF.test(reason) ? 'cut off' : FINISHED.test(reason) ? 'finished' : 'unknown';
}

/** Whether a reply counts as cut off, given the arguments of its calls as they arrived. */
export function isTruncated(finish: Finish, written: () => string[]): boolean {
  return finish === 'unknown' ? !written().every((text) => isObject(parseOrUndefined(text))) : finish === 'cut off';
}
