import { ModelError } from '../../../types/errors.js';
import { isObject, parseKeepingDigits } from '../../../util/json.js';
import { quote } from '../../../util/text.js';

const ARGUMENTS_AS_OBJECT = /"arguments"\s*:\s*\{/;

export const badReply = (reason: string, cause?: unknown): ModelError =>
  new ModelError('model_bad_reply', `The model's reply ${reason}`, { cause });

export function parseChunk(text: string): object {
  try {
    const chunk: unknown = ARGUMENTS_AS_OBJECT.test(text) ? parseKeepingDigits(text) : JSON.parse(text);
    const first: unknown = Array.isArray(chunk) ? chunk[0] : chunk;
    if (isObject(first) && (first === chunk || first.error)) return first;
  } catch {
    // Reported below, with the text itself.
  }
  throw badReply(`cannot be read: ${quote(text.trim())}. Check model.baseURL; it usually ends in /v1.`);
}
