import { ModelError } from '../core/errors.js';
import { cut } from '../core/text.js';
import type { Reply } from '../model/model.js';
import { Refusal } from './explain-error.js';

const CUT_OFF = /^(?:length|max_tokens|model_length|model_context_window_exceeded)$/;
// Gemini puts its own reason after a colon.
const FILTERED =
  /^(?:content[_-]filter|sensitive|refusal|safety|recitation|blocklist|prohibited_content|spii|guardrail)/;
const BAD_CALL = /^function_call_filter|malformed_(?:function_call|tool_use)|unexpected_tool_call/;
const BROKEN = /^(?:error|network_error|insufficient_system_resource|abort|interrupted)$/;

/** Throws if the provider says that the reply must not be used. Otherwise it tells whether the token limit cut it off. */
export function checkFinish(given: string, reply: Pick<Reply, 'text' | 'usage'> & { hasCalls: boolean }): boolean {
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
  return CUT_OFF.test(reason);
}
